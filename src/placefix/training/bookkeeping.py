"""Bookkeeping: the host's part of a step, which a second loop can replay after one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.nodes import start
from placefix.training.accesses import other_code, returns_of
from placefix.training.captures import run_by
from placefix.training.collections import yields
from placefix.training.effects import can_run_any_time
from placefix.training.loops import StepLoop, is_in_every_step, is_periodic, loops_running
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.replays import SIMPLE, Replay
from placefix.training.syncs import has_reads


def bookkeeping(program: Program, loop: StepLoop) -> Replay | None:
    """The first group of statements that can be replayed. Later groups may overlap it."""
    found: list[Replay] = []
    for statement, branches in _reading_statements(program, loop):
        if any(program.is_within(statement, s) for replay in found for s in replay.statements):
            continue
        options = (_with_dependents(program, loop, [unit]) for unit in (statement, *branches))
        if replay := next(filter(None, options), None):
            both = [*found[-1].statements, *replay.statements] if found else []
            if both and (merged := _with_dependents(program, loop, both)):
                found[-1] = merged
            else:
                found.append(replay)
    return found[0] if found else None


def _reading_statements(
    program: Program, loop: StepLoop
) -> Iterator[tuple[ast.stmt, list[ast.If]]]:
    """The simple statements that read in most steps, each with the branches around it."""
    if not _runs_to_its_end(program, loop):
        return
    for node in program.within(loop.node):
        if isinstance(node, SIMPLE) and loop in loops_running(program, node):
            branches = [
                n
                for n in program.enclosing(node)
                if isinstance(n, ast.If) and n in run_by(program, loop)
            ]
            if not any(map(is_periodic, branches)) and has_reads(program, [node]):
                yield node, branches


def _runs_to_its_end(program: Program, loop: StepLoop) -> bool:
    """Whether what follows the loop follows each run of it, and is not itself in every step."""
    if not isinstance(loop.node, ast.For | ast.While) or loop.node.orelse:
        return False
    return not (
        returns_of(program, loop) or yields(program, loop) or is_in_every_step(program, loop)
    )


def _must_run_now(program: Program, statement: ast.stmt) -> bool:
    """A print, say. Asked first, because the search for dependents goes through the whole loop."""
    calls = (node.value for node in program.within(statement, ast.Expr))
    return any(
        isinstance(call, ast.Call)
        and call not in reads(program)
        and not can_run_any_time(program, call)
        for call in calls
    )


def _with_dependents(program: Program, loop: StepLoop, statements: list[ast.stmt]) -> Replay | None:
    """Take in every statement that needs what these write, or give up."""
    block = program.block_of(statements[0])
    while all(s in block and not _must_run_now(program, s) for s in statements):
        replay, dependents = Replay(program, loop, sorted(set(statements), key=start)), []
        for code in filter(replay.is_needed_by, other_code(program, loop, statements)):
            if (
                isinstance(code, ast.If)
                and is_periodic(code)
                and not replay.is_needed_by(code.test)
            ):
                replay.flush_points.append(code.body[0])
            elif isinstance(code, ast.stmt):
                dependents.append(code)
            else:
                return None
        if not dependents:
            return replay if replay.capture() else None
        statements = [*statements, *dependents]
    return None
