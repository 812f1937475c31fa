"""Where one replica could run the graph with a step's all-reduce while the others do not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.training.loops import StepLoop, own_nodes, own_work, step_loop
from placefix.training.program import Program
from placefix.training.replicas import depends_on_rank
from placefix.training.syncs import always_syncs, waits
from placefix.training.work import Work, reach

_OF_ALL = Work.STEP | Work.COLLECTIVE  # every replica gets there, or the original hangs too
_DEEPEST = 3  # step functions that are followed in a row


def early_statements(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    """Those that may use the device in only some replicas, after a step and before its sync."""
    return _scan(program, loop.body, False, _DEEPEST)


def trailing_branches(program: Program, loop: StepLoop) -> Iterator[ast.If]:
    """The branches for some ranks whose work would join the graph of the next step."""
    for statement in reversed(loop.body) if not loop.is_wrapped and loop.work & Work.STEP else ():
        if always_syncs(program, statement):
            return
        if isinstance(statement, ast.If) and depends_on_rank(program, statement.test):
            work = own_work(program, statement.body)
            is_synced = always_syncs(program, statement.body[-1])
            is_left = isinstance(statement.body[-1], ast.Break | ast.Continue | ast.Return)
            if work & Work.DEVICE and not (work & _OF_ALL or is_synced or is_left):
                yield statement


def _scan(
    program: Program, block: list[ast.stmt], is_pending: bool, depth: int
) -> Iterator[ast.stmt]:
    for statement in block:
        work = own_work(program, [statement])
        if work & _OF_ALL or isinstance(statement, ast.With):
            for inner in _blocks_in(program, statement) if depth else ():
                is_call = program.scope_of(inner[0]) is not program.scope_of(statement)
                yield from _scan(program, inner, is_pending, depth - is_call)
        elif is_pending and _diverges(program, statement):
            yield statement
            return
        is_pending = (is_pending or Work.STEP in work) and not always_syncs(program, statement)


def _blocks_in(program: Program, statement: ast.stmt) -> list[list[ast.stmt]]:
    match statement:
        case ast.If(_, body, orelse):
            return list(filter(None, (body, orelse)))
        case ast.With(_, body) | ast.Try(body) | ast.For(_, _, body):
            return [] if step_loop(program, statement) else [body]
    callees = (f for call in program.within(statement, ast.Call) for f in program.callees(call))
    return [function.body for function in callees if isinstance(function, ast.FunctionDef)]


def _diverges(program: Program, statement: ast.stmt) -> bool:
    """A read in a branch counts whatever the test, because not every test of the rank is known."""
    for branch in own_nodes(program, [statement]):
        if isinstance(branch, ast.If):
            is_by_rank = depends_on_rank(program, branch.test)
            has_loop = any(step_loop(program, node) for node in reach(program, [branch]))
            work = own_work(program, [branch])
            runs_a_graph = has_loop or Work.SYNC in work or waits(program, [branch])
            if is_by_rank and (runs_a_graph or work & Work.DEVICE):
                return True
            if runs_a_graph and branch is statement:
                return True
    return False
