"""Where a step loop syncs, and where it should."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.analysis.training.loops import (
    StepLoop,
    exits,
    iteration,
    loops_running,
    own_nodes,
    own_work,
    step_loops,
)
from placefix.analysis.training.program import Program, remembered
from placefix.analysis.training.reads import reads_in
from placefix.analysis.training.work import SYNCS, Work
from placefix.source.file import Span

PENDING = Work.DEVICE | Work.CLOSURE


def always_syncs(program: Program, statement: ast.stmt) -> bool:
    return not isinstance(statement, ast.If) and bool(own_work(program, [statement]) & Work.SYNC)


def is_bare_sync(program: Program, statement: ast.stmt) -> bool:
    """Whether it is just a sync, and one that does not wait."""
    match statement:
        case ast.Expr(ast.Call(_, [], []) as call):
            return program.called(call) in SYNCS
    return False


def explicit_syncs(program: Program, loop: StepLoop) -> list[ast.stmt]:
    """The statements that sync on every iteration."""
    return [statement for statement in loop.body if always_syncs(program, statement)]


def has_reads(program: Program, statements: Iterable[ast.AST]) -> bool:
    return any(reads_in(program, own_nodes(program, statements)))


def last_work(program: Program, block: list[ast.stmt]) -> int:
    """The index of the statement that the sync belongs after.

    What runs only now and then, such as drawing samples, is no part of the step.
    """
    for index, statement in reversed(list(enumerate(block))):
        work = own_work(program, [statement])
        is_occasional = isinstance(statement, ast.If) and not statement.orelse
        if work & (Work.TRAINING | Work.CLOSURE if is_occasional else PENDING):
            return index
    return len(block) - 1


def is_pending_before(program: Program, node: ast.stmt, loop: StepLoop) -> bool:
    """Whether this iteration has work or closures that no sync has run by this point."""
    for outer in (node, *program.enclosing(node)):
        if outer is loop.node:
            break
        for earlier in reversed(program.before(outer)) if isinstance(outer, ast.stmt) else ():
            if always_syncs(program, earlier):
                return False
            if own_work(program, [earlier]) & PENDING:
                return True
    callers = () if program.is_within(node, loop.node) else program.callers(program.scope_of(node))
    inside = (call for call in callers if program.is_within(call, loop.node))
    return any(is_pending_before(program, program.statement_of(call), loop) for call in inside)


def ends_in_sync(program: Program, loop: StepLoop) -> bool:
    """Whether a sync follows all the work of each iteration, however the iteration ends."""
    last = loop.body[last_work(program, loop.body) :]
    if not loop.is_wrapped and not any(always_syncs(program, statement) for statement in last):
        return False
    return not any(unsynced_exits(program, loop))


def unsynced_exits(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    for early in exits(program, loop.node):
        is_covered = loop.is_wrapped and isinstance(early, ast.Continue)
        if not is_covered and is_pending_before(program, early, loop):
            yield early


@remembered
def spans_before_a_sync(program: Program) -> set[Span]:
    """The code that only step loops run, and always with their sync still to come."""
    synced = [loop for loop in step_loops(program) if ends_in_sync(program, loop)]
    spans = set()
    for loop in synced:
        last = max(map(loop.body.index, explicit_syncs(program, loop)), default=len(loop.body))
        spans |= {
            program.file_of(node).span(node)
            for node in own_nodes(program, iteration(loop.node)[: last + 1])
            if isinstance(node, ast.expr | ast.stmt)
            and all(other in synced for other in loops_running(program, node))
        }
    return spans
