"""Run each collective with a sync: XLA would run it only in the replicas that read its result."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import step_loop
from placefix.training.program import Program
from placefix.training.replicas import collective_statements
from placefix.training.syncs import always_syncs, waits
from placefix.training.work import Work, reach, work_in

NAME = "sync-collectives"
CONSEQUENCE = Consequence.CRASH

_EXITS = (ast.Return, ast.Break, ast.Continue, ast.Yield)


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    places = (_place_of_sync(program, statement) for statement in collective_statements(program))
    for side, statement in dict.fromkeys(filter(None, places)):
        draft = Draft(program, spelling, statement)
        draft.insert(side, statement, draft.spell("torch_xla.sync()"))
        yield draft.finding("some replicas may never run a collective", "sync in all of them")


def _place_of_sync(
    program: Program, collective: ast.stmt
) -> tuple[Literal["before", "after"], ast.stmt] | None:
    """As late as is safe, so that collectives share a sync; None if one comes in time."""
    last = collective
    for outer in (collective, *program.enclosing(collective)):
        if loop := step_loop(program, outer):
            return None if loop.is_wrapped else ("after", last)
        if isinstance(outer, ast.For | ast.While):
            if not _can_stay_pending(program, outer):
                break
            last = outer
        for later in program.after(outer) if isinstance(outer, ast.stmt) else ():
            if always_syncs(program, later):
                return None
            if not _can_stay_pending(program, later):
                return "before", later
            last = later
    return "after", last


def _can_stay_pending(program: Program, statement: ast.stmt) -> bool:
    """Whether all replicas get past it alike, without reading the device."""
    if waits(program, [statement]) or any(isinstance(n, _EXITS) for n in program.within(statement)):
        return False
    if work_in(program, [statement]) & (Work.COLLECTIVE | Work.TRAINING):
        return True
    branches = (node for node in reach(program, [statement]) if isinstance(node, ast.If))
    return all(work_in(program, [branch]) == Work.CLOSURE for branch in branches)
