"""Whether the number that a read gives is needed at once, or can wait on the device."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence

from placefix.semantic.conditions import is_none_test
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import constant, method_of, parts_of, start
from placefix.semantic.scopes import loads, parameter_of, stores
from placefix.training.effects import is_quiet
from placefix.training.loops import StepLoop, loop_around, loops_running
from placefix.training.meters import feeds_meter
from placefix.training.program import Program
from placefix.training.reads import around, operand_for_the_device
from placefix.training.reports import is_report
from placefix.training.sums import addition, lifetime, loop_of_sum
from placefix.training.variables import is_shared


def can_wait(program: Program, node: ast.expr, depth: int = 0) -> bool:
    """Whether it is only summed, collected or shown, or else needed on some steps only."""
    whole, statement = around(program, node), program.statement_of(node)
    parent, loop = program.parent[whole], loop_around(program, node)
    if depth > 6:
        return False
    if depth and (is_none_test(parent) or (loop and program.is_conditional(node, loop.node))):
        return True
    if not loops_running(program, node):
        return depth > 0
    if is_report(program, statement) or operand_for_the_device(program, node):
        return True
    if feeds_meter(program, whole) or _is_recorded(program, statement):
        return True
    if added := addition(statement):
        loop = loop_of_sum(program, statement)
        return loop is not None and not _steers(program, added.total, loop, depth)
    if method_of(parent) == "append" or isinstance(parent, ast.ListComp | ast.GeneratorExp):
        return True
    if isinstance(statement, ast.Return) and statement.value in (whole, parent):
        results = results_of(program, whole)
        return bool(results) and all(can_wait(program, r, depth + 1) for r in results or ())
    target = assigned_to(program, whole)
    if isinstance(target, ast.Subscript):
        return loop is not None
    uses = uses_of(program, target) if isinstance(target, ast.Name) else None
    return uses is not None and all(can_wait(program, use, depth + 1) for use in uses)


def _is_recorded(program: Program, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call() as call) if program.callees(call):
            return is_quiet(program, call)
    return False


def _steers(program: Program, total: ast.expr, loop: StepLoop, depth: int) -> bool:
    life = lifetime(program, total, loop)
    uses = (use for use in life.inside if isinstance(use.ctx, ast.Load)) if life else ()
    others = (use for use in uses if not addition(program.statement_of(use)))
    return not all(can_wait(program, use, depth + 1) for use in others)


def uses_of(program: Program, target: ast.Name) -> list[ast.Name] | None:
    """The uses of what is assigned to `target`; None unless they see nothing else."""
    if is_shared(program, target) or parameter_of(program, target):
        return None
    uses = [use for use in loads(program, target) if target in reaching(program, use)]
    statement = program.statement_of(target)
    uses = [use for use in uses if program.statement_of(use) is not statement]
    for use in uses:
        # `loss = model(x)` and then `loss = loss.item()`: a later use sees only the second.
        others = [n for n in reaching(program, use) if n is not target]
        block = program.parent[statement]
        if any(n not in _shadowed(program, block, target, others) for n in others):
            return None
    updates = (n for n in stores(program, target) if isinstance(program.parent[n], ast.AugAssign))
    return None if any(start(update) > start(statement) for update in updates) else uses


def _shadowed(
    program: Program, block: ast.AST, target: ast.Name, others: list[ast.Name]
) -> list[ast.Name]:
    return [n for n in others if program.is_within(n, block) and start(n) < start(target)]


def results_of(program: Program, value: ast.expr) -> list[ast.expr] | None:
    """Where the callers use a returned value, or one item of a returned tuple or dictionary."""
    whole = getattr(program.statement_of(value), "value", value)
    parts, found = parts_of(whole), list[ast.expr]()
    key = next((key for key, part in parts.items() if part is value), None)
    for call in program.callers(program.scope_of(value)):
        if program.as_statement(call):
            continue
        target = assigned_to(program, call)
        uses: Sequence[ast.expr] | None = [call]
        if (
            isinstance(target, ast.Tuple)
            and isinstance(key, int)
            and len(target.elts) == len(parts)
        ):
            name = target.elts[key]
            uses = uses_of(program, name) if isinstance(name, ast.Name) else None
        elif whole is not value:
            holders = uses_of(program, target) if isinstance(target, ast.Name) else uses
            uses = _items(program, holders, key, parts) if holders is not None else None
        if uses is None:
            return None
        found += uses
    return found


def _items(
    program: Program, holders: Sequence[ast.expr], key: object, keys: Collection[object]
) -> list[ast.expr] | None:
    """Each `result[key]`, provided that the result is only ever indexed by constants."""
    items = [item for use in holders if isinstance(item := program.parent[use], ast.Subscript)]
    if (
        key is None
        or len(items) < len(holders)
        or any(constant(i.slice) not in keys for i in items)
    ):
        return None
    return [item for item in items if constant(item.slice) == key]
