"""Lists that a step loop fills with what it reads from the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.semantic.flow import reaching
from placefix.semantic.nodes import same_code
from placefix.semantic.scopes import stores, variable_of
from placefix.training.accesses import root_of
from placefix.training.loops import StepLoop, loop_around, loops_running
from placefix.training.program import Program
from placefix.training.reads import Read, reads, terms
from placefix.training.sums import Lifetime, lifetime
from placefix.training.tensors import is_on_device


@dataclass(frozen=True)
class Collecting:
    statement: ast.stmt
    loop: StepLoop
    into: ast.expr
    item: ast.expr
    is_spread: bool  # `extend`: the item's elements are added one by one
    read: Read | None  # None for arithmetic on reads, which gives a number


def collectings(program: Program) -> Iterator[Collecting]:
    statements: list[ast.stmt] = [*program.every(ast.Expr), *program.every(ast.AugAssign)]
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(into, "append" | "extend" as method), [item])):
                is_spread, is_list = method == "extend", not program.callees(statement.value)
            case ast.AugAssign(into, ast.Add(), ast.List([item])):
                is_spread, is_list = False, True
            case ast.AugAssign(into, ast.Add(), item) if item in reads(program):
                is_spread, is_list = True, reads(program)[item].form == "list"
            case _:
                continue
        loop = _loop_filling(program, statement, into) if is_list else None
        read = reads(program).get(item)
        if loop is None or any(isinstance(n, ast.Yield) for n in ast.walk(loop.node)):
            continue
        if terms(program, item):
            yield Collecting(statement, loop, into, item, is_spread, None)
        elif read and read.form != "number" and not _is_gathered(program, read.tensor):
            yield Collecting(statement, loop, into, item, is_spread, read)


def _is_gathered(program: Program, tensor: ast.expr) -> bool:
    """Whether it already joins what many steps have collected."""
    match tensor:
        case ast.Call(_, [ast.Name()]):
            return program.called(tensor) in ("torch.cat", "torch.stack")
    return False


def growing_tensors(program: Program) -> Iterator[tuple[ast.Assign, ast.Call, StepLoop]]:
    """Each `whole = torch.cat([whole, piece])` on the device, in a step loop."""
    for call in program.calls("torch.cat", "torch.concat"):
        match program.parent[call], call.args:
            case ast.Assign([whole]) as statement, [ast.List([old, _]) | ast.Tuple([old, _]), *_]:
                loop = loop_around(program, statement)
                if loop and same_code(whole, old) and is_on_device(program, call):
                    is_carried = not isinstance(old, ast.Name) or whole in reaching(program, old)
                    yield from [(statement, call, loop)] if is_carried else ()


def _loop_filling(program: Program, statement: ast.stmt, into: ast.expr) -> StepLoop | None:
    """The loop around the statement, or the only one that calls its function and sees the list."""
    if loop := loop_around(program, statement):
        return loop
    root, callers = root_of(into), program.callers(program.scope_of(statement))
    match loops_running(program, statement):
        case [only] if root and all(program.is_within(call, only.node) for call in callers):
            is_global = variable_of(program, root)[0] is program.scope_of(only.node)
            return (
                only
                if is_global or (root.id == "self" and holder(program, statement, only))
                else None
            )
    return None


def holder(program: Program, statement: ast.stmt, loop: StepLoop) -> str | None:
    """What the loop calls the object that is `self` in the method of this statement."""
    calls = program.callers(program.scope_of(statement))
    owners = [getattr(call.func, "value", None) for call in calls]
    for owner in owners:
        if not isinstance(owner, ast.Name) or owner.id != getattr(owners[0], "id", None):
            return None
        if any(program.is_within(store, loop.node) for store in stores(program, owner)):
            return None
    return getattr(owners[0], "id", None) if owners else None


def life_as_a_fresh_list(program: Program, found: Collecting) -> Lifetime | None:
    """Its lifetime, if it starts as an empty list and its loops mention it once."""
    life = lifetime(program, found.into, found.loop)
    is_fresh = life and isinstance(life.value, ast.List) and not life.value.elts
    return life if life and is_fresh and len(life.inside) == 1 else None
