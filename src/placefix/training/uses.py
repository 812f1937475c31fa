"""Whether the number that a read gives is needed at once, or can wait on the device."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Sequence

from placefix.semantic.conditions import is_none_test
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import constant, method_of, parts_of, start
from placefix.semantic.scopes import loads, parameter_of, stores
from placefix.training.effects import can_run_any_time
from placefix.training.loops import StepLoop, loop_around, loops_running, own_work, rest_of_step
from placefix.training.meters import feeds_meter
from placefix.training.program import Program
from placefix.training.reads import around, operand_for_the_device, reads
from placefix.training.reports import is_report
from placefix.training.sums import accumulator, addition, loop_of_sum
from placefix.training.syncs import reads_of, turning_point
from placefix.training.variables import is_shared
from placefix.training.work import Work

_DEEPEST = 6  # variables and returns that a number is followed through


def numbers_read(program: Program) -> list[ast.expr]:
    """The largest arithmetic expression around each read."""
    return list(dict.fromkeys(around(program, read.node) for read in reads(program).values()))


def can_wait(program: Program, node: ast.expr, depth: int = 0) -> bool:
    """Whether it is only summed, collected or shown, or else needed on some steps only."""
    whole, statement = around(program, node), program.statement_of(node)
    parent, loop = program.parent[whole], loop_around(program, node)

    def all_can_wait(uses: Iterable[ast.expr]) -> bool:
        return all(depth < _DEEPEST and can_wait(program, use, depth + 1) for use in uses)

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
        total = accumulator(program, added.total, loop) if loop else None
        inside = (n for n in total.inside if isinstance(n.ctx, ast.Load)) if total else ()
        return bool(loop) and all_can_wait(
            n for n in inside if not addition(program.statement_of(n))
        )
    if method_of(parent) == "append" or isinstance(parent, ast.ListComp | ast.GeneratorExp):
        return True
    if isinstance(statement, ast.Return) and statement.value in (whole, parent):
        results = uses_by_callers(program, whole) or []
        return bool(results) and all_can_wait(results)
    target = assigned_to(program, whole)
    if isinstance(target, ast.Subscript):
        return loop is not None
    uses = uses_of(program, target)
    return uses is not None and all_can_wait(uses)


def _is_recorded(program: Program, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call() as call) if program.callees(call):
            return can_run_any_time(program, call)
    return False


def uses_of(program: Program, target: ast.expr | None) -> list[ast.Name] | None:
    """The uses of what is assigned to a local variable; None unless they see nothing else."""
    if (
        not isinstance(target, ast.Name)
        or is_shared(program, target)
        or parameter_of(program, target)
    ):
        return None
    statement = program.statement_of(target)
    uses = [use for use in loads(program, target) if target in reaching(program, use)]
    uses = [use for use in uses if program.statement_of(use) is not statement]
    # After `loss = model(x)` and `loss = loss.item()`, a use sees only the second.
    others = {store for use in uses for store in reaching(program, use)} - {target}
    block = program.parent[statement]
    if not all(program.is_within(n, block) and start(n) < start(target) for n in others):
        return None
    updates = (n for n in stores(program, target) if isinstance(program.parent[n], ast.AugAssign))
    return None if any(start(update) > start(statement) for update in updates) else uses


def uses_of_value(program: Program, value: ast.expr) -> Sequence[ast.expr] | None:
    """The uses of the variable that an expression is assigned to, or else the expression."""
    target = assigned_to(program, value)
    return uses_of(program, target) if isinstance(target, ast.Name) else [value]


def uses_by_callers(program: Program, value: ast.expr) -> list[ast.expr] | None:
    """Where the callers use a returned value, or one item of a returned tuple or dictionary."""
    statement = program.statement_of(value)
    whole = (statement.value if isinstance(statement, ast.Return) else None) or value
    parts, found = parts_of(whole), list[ast.expr]()
    key = next((key for key, part in parts.items() if part is value), None)
    for call in program.callers(program.scope_of(value)):
        uses: Sequence[ast.expr] | None
        match assigned_to(program, call):
            case None if program.as_statement(call):
                uses = []
            case ast.Tuple(names) if isinstance(key, int) and len(names) == len(parts):
                uses = uses_of(program, names[key])
            case _:
                uses = [call] if whole is value else _items(program, call, key, parts)
        if uses is None:
            return None
        found += uses
    return found


def _items(
    program: Program, call: ast.Call, key: object, keys: Collection[object]
) -> list[ast.expr] | None:
    """Each `result[key]`, provided that the result is only ever indexed by constants."""
    if key is None or (holders := uses_of_value(program, call)) is None:
        return None
    items = [item for use in holders if isinstance(item := program.parent[use], ast.Subscript)]
    if len(items) < len(holders) or any(constant(item.slice) not in keys for item in items):
        return None
    return [item for item in items if constant(item.slice) == key]


def must_read_before_training(program: Program, loop: StepLoop) -> bool:
    """Whether each step needs a value before its update, so that its one sync belongs there."""
    point = turning_point(program, loop)
    return bool(
        point
        and own_work(program, [point, *rest_of_step(program, point, loop)]) & Work.TRAINING
        and not all(can_wait(program, read.node) for read in reads_of(program, [point]))
    )
