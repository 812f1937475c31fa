"""Keep a running sum on the device, and read it once after the loop."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import leave_on_device, zero
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant
from placefix.semantic.scopes import claim_name
from placefix.training.loops import LOOPS, StepLoop, loop_around
from placefix.training.program import Program
from placefix.training.reads import terms, type_of
from placefix.training.sums import (
    Accumulator,
    Addition,
    RunningSum,
    accumulator,
    additions,
    is_number,
    is_only_added_to,
    running_sum,
)
from placefix.training.tensors import Number, is_on_device, is_scalar, may_have_graph
from placefix.training.uses import can_wait

NAME = "running-sum"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for added, loop in additions(program):
        draft, total = (
            Draft(program, spelling, added.statement),
            accumulator(program, added.total, loop),
        )
        if total and (kind := _kind_of_tensor_sum(program, added, total)):
            draft.replace(total.value, zero(draft, total.first, kind))
            yield draft.finding(
                "a sum that starts as a number costs a compilation", "start it as a tensor"
            )
        if not terms(program, added.term) or not can_wait(program, added.term):
            continue
        if total and is_number(total.value):
            if found := running_sum(program, total):
                _in_place(draft, total, found)
        elif loop_around(program, added.statement) and is_only_added_to(program, added.total, loop):
            _beside(draft, added, loop)
        if draft.changes:
            yield draft.finding(
                "this sum waits for the device at every step", "sum on the device, and read it once"
            )


def _kind_of_tensor_sum(program: Program, added: Addition, total: Accumulator) -> Number | None:
    """Only if scalar tensors without a graph are added to a Python zero, and nothing else is."""
    term, kind = added.term, type_of(program, added.term)
    is_alone = set(map(program.statement_of, total.inside)) == {added.statement}
    if not (is_alone and total.starts_at_zero(program) and loop_around(program, term)):
        return None
    is_tensor = (
        is_on_device(program, term)
        and is_scalar(program, term)
        and not may_have_graph(program, term)
    )
    is_converted = kind == "integer" and isinstance(constant(total.value), float)
    return kind if is_tensor and not is_converted else None


def _in_place(draft: Draft, total: Accumulator, found: RunningSum) -> None:
    program = draft.program
    for name, value in found.starts.items():
        _start(draft, name, value, zero(draft, name, found.kind, constant(value)))
    for term in found.terms:
        leave_on_device(draft, term, exact=False, lasting=False)
    is_read_at_uses = _is_read_at_its_uses(program, total)
    for use in (*found.uses, *(total.later if is_read_at_uses else ())):
        draft.append(use, ".item()")
    if not is_read_at_uses:
        draft.insert("after", total.region, f"{total.first.id} = {total.first.id}.item()")


def _is_read_at_its_uses(program: Program, total: Accumulator) -> bool:
    """If it has one use that runs once, or is a sum of micro-batches, whose uses may wait too."""
    if not all(isinstance(use.ctx, ast.Load) for use in total.later):
        return False
    if not total.later or loop_around(program, total.region):
        return True
    use, *others = total.later
    loops = (outer for outer in program.enclosing(use) if isinstance(outer, LOOPS))
    is_once = all(program.is_within(total.first, loop) for loop in loops)
    rest = program.after(program.statement_of(total.first))
    return not others and is_once and any(program.is_within(use, later) for later in rest)


def _start(draft: Draft, name: ast.Name, value: ast.expr, tensor: str) -> None:
    match statement := draft.program.statement_of(name):
        case ast.AnnAssign():
            draft.replace(statement, f"{name.id} = {tensor}")
        case ast.Assign([_, _, *_] as targets):  # `a = b = 0` must not name one tensor twice
            rest = (draft.program.code(part) for part in (*targets, value) if part is not name)
            draft.replace(statement, f"{name.id} = {tensor}\n{' = '.join(rest)}")
        case _:
            draft.replace(value, tensor)


def _beside(draft: Draft, added: Addition, loop: StepLoop) -> None:
    """Sum in a new variable, and add that to the total after the loop."""
    program, kind, node = draft.program, type_of(draft.program, added.term), loop.node
    match added.statement:
        case ast.AugAssign(ast.Name(key) | ast.Subscript(ast.Name(), ast.Constant(str(key)))) if (
            kind and key.isidentifier() and isinstance(node, ast.stmt)
        ):
            name = claim_name(program, program.scope_of(node), f"{key}_sum")
            draft.insert("before", node, f"{name} = {zero(draft, node, kind)}")
            draft.replace(added.total, name)
            leave_on_device(draft, added.term, exact=False, lasting=False)
            draft.insert("after", node, f"{program.code(added.total)} += {name}.item()")
