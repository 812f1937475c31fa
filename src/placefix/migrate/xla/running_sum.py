"""Keep a running sum on the device, and read it once after the loop."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import detached, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import constant, same_code
from placefix.semantic.scopes import claim_name
from placefix.training.loops import (
    LOOPS,
    StepLoop,
    exits,
    loop_around,
)
from placefix.training.program import Program
from placefix.training.reads import terms, type_of
from placefix.training.sums import (
    Addition,
    Lifetime,
    addition,
    additions,
    is_number,
    lifetime,
)
from placefix.training.tensors import Number, is_on_device, is_scalar
from placefix.training.uses import can_wait
from placefix.training.work import reach

NAME = "running-sum"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for added, loop in additions(program):
        draft, life = (
            Draft(program, spelling, added.statement),
            lifetime(program, added.total, loop),
        )
        if life and loop_around(program, added.term) and _is_tensor_sum(program, added, life):
            draft.replace(
                life.value, _zero(draft, life.first, type_of(program, added.term) or "float")
            )
            yield draft.finding(
                "a sum that starts as a number costs a compilation", "start it as a tensor"
            )
        if not terms(program, added.term) or not can_wait(program, added.term):
            continue
        if life and is_number(life.value):
            _in_place(draft, life)
        elif not isinstance(added.total, ast.Attribute) and loop_around(program, added.statement):
            _beside(draft, added, loop)
        if draft.changes:
            yield draft.finding(
                "this sum waits for the device at every step", "sum on the device, and read it once"
            )


def _is_tensor_sum(program: Program, added: Addition, life: Lifetime) -> bool:
    """Whether scalar tensors without a graph are added to a Python zero, and nothing else is."""
    term, setup = added.term, program.statement_of(life.first)
    is_zero = constant(life.value) == 0 and len(getattr(setup, "targets", ())) == 1
    is_alone = {program.statement_of(name) for name in life.inside} == {added.statement}
    is_count = type_of(program, term) == "integer"
    if not (is_zero and is_alone and is_on_device(program, term) and type_of(program, term)):
        return False
    is_same_type = not (is_count and isinstance(constant(life.value), float))
    return is_same_type and is_scalar(program, term) and not detached(program, term)


def _zero(draft: Draft, near: ast.AST, kind: Number, value: object = 0) -> str:
    dtype = draft.spell("dtype=torch.long, ") if kind == "integer" else ""
    function = f"full((), {value}" if value else "zeros(()"
    return draft.spell("torch.{}, {}device={})", function, dtype, draft.device(near))


def _in_place(draft: Draft, life: Lifetime) -> None:
    program = draft.program
    sums = {
        a.statement: a
        for n in life.inside
        if (a := addition(program.statement_of(n))) and same_code(a.total, n)
    }
    others = [name for name in life.inside if program.statement_of(name) not in sums]
    uses = [name for name in others if isinstance(name.ctx, ast.Load)]
    resets = [name for name in others if name not in uses]
    starts = [(name, assigned_value(program, name)) for name in (life.first, *resets)]
    if not all(is_number(value) for _, value in starts):
        return
    if any(terms(program, added.term) is None for added in sums.values()):
        return
    if any(isinstance(program.parent[use], ast.Attribute) for use in (*uses, *life.later)):
        return  # the total is used as a NumPy scalar
    kinds = {type_of(program, added.term) for added in sums.values()}
    is_count = kinds == {"integer"} and all(type(constant(value)) is int for _, value in starts)
    is_float = "float" in kinds or isinstance(constant(life.value), float)
    if not (is_count or is_float or _is_only_divided(program, [*uses, *life.later])):
        return
    kind: Number = "integer" if is_count else "float"
    for name, value in starts:
        assert value
        _start(draft, name, value, _zero(draft, name, kind, constant(value)))
    for added in sums.values():
        leave_on_device(draft, added.term, exact=False, lasting=False)
    for use in uses:
        draft.append(use, ".item()")
    match life.later:
        case [use] if _follows_once(program, use, life):
            draft.append(use, ".item()")
        case later if loop_around(program, life.region) and all(
            isinstance(n.ctx, ast.Load) for n in later
        ):
            for use in later:  # a sum of micro-batches: its own reads may wait in turn
                draft.append(use, ".item()")
        case [_, *_]:
            draft.insert("after", life.region, f"{life.first.id} = {life.first.id}.item()")


def _start(draft: Draft, name: ast.Name, value: ast.expr, zero: str) -> None:
    statement = draft.program.statement_of(name)
    if isinstance(statement, ast.AnnAssign):
        draft.replace(statement, f"{name.id} = {zero}")
    elif isinstance(statement, ast.Assign) and len(statement.targets) > 1:
        # `a = b = 0` must not become two names for one tensor.
        kept = [draft.program.code(t) for t in statement.targets if t is not name]
        rest = " = ".join([*kept, draft.program.code(value)])
        draft.replace(statement, f"{name.id} = {zero}\n{rest}")
    else:
        draft.replace(value, zero)


def _is_only_divided(program: Program, uses: list[ast.Name]) -> bool:
    """Whether an integer and a float total would come to the same."""
    operations = (getattr(program.parent[use], "op", None) for use in uses)
    first = next(operations, None)
    is_rescaled = bool(uses) and isinstance(program.parent[uses[0]], ast.AugAssign)
    return isinstance(first, ast.Div) and (
        is_rescaled or all(isinstance(o, ast.Div) for o in operations)
    )


def _follows_once(program: Program, use: ast.Name, life: Lifetime) -> bool:
    is_repeated = any(
        isinstance(outer, LOOPS) and not program.is_within(life.first, outer)
        for outer in program.enclosing(use)
    )
    is_in_reach = any(
        program.is_within(use, s) for s in program.after(program.statement_of(life.first))
    )
    return isinstance(use.ctx, ast.Load) and is_in_reach and not is_repeated


def _beside(draft: Draft, added: Addition, loop: StepLoop) -> None:
    """Sum in a new variable, and add that to the total after the loop."""
    program, total, node = draft.program, added.total, loop.node
    kind, root = type_of(program, added.term), getattr(total, "value", total)
    if not (kind and isinstance(node, ast.stmt) and isinstance(added.statement, ast.AugAssign)):
        return
    key = constant(total.slice) if isinstance(total, ast.Subscript) else getattr(total, "id", None)
    is_left = any(isinstance(early, ast.Return) for early in exits(program, node))
    if (
        not isinstance(key, str)
        or not key.isidentifier()
        or not isinstance(root, ast.Name)
        or is_left
    ):
        return
    for other in reach(program, [node]):
        if isinstance(other, ast.Name) and other.id == root.id:
            entry = addition(program.statement_of(other))
            if not entry or not program.is_within(other, entry.total):
                return
    name = claim_name(program, program.scope_of(node), f"{key}_sum")
    draft.insert("before", node, f"{name} = {_zero(draft, node, kind)}")
    draft.replace(total, name)
    leave_on_device(draft, added.term, exact=False, lasting=False)
    draft.insert("after", node, f"{program.code(total)} += {name}.item()")
