"""Do a step's bookkeeping after the loop, from one transfer."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS, as_tuple, block, captured_values, insert_sync
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.bookkeeping import bookkeeping
from placefix.training.loops import step_loops
from placefix.training.naming import words_in
from placefix.training.program import Program
from placefix.training.syncs import is_pending_before

NAME = "bookkeeping"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if not (replay := bookkeeping(program, loop)):
            continue
        node, (*others, last) = program.statement_of(loop.node), replay.statements
        draft = Draft(program, spelling, replay.statements[0])
        values = (kept.value for kept in replay.captured.values())
        words = (word for value in values for word in words_in(program, value))
        lists = ("pending", *(f"pending_{word}" for word in words))
        pending = claim_name(program, program.scope_of(node), *lists)
        draft.insert("before", node, f"{pending} = []")
        for statement in others:
            draft.delete(statement)
        draft.replace(last, f"{pending}.append({captured_values(replay)})")
        names = (
            ", ".join(replay.captured) if len(replay.captured) > 1 else as_tuple(replay.captured)
        )
        flush = block(draft.spell("for {} in drain({}):", names, pending), replay)
        for point in replay.flush_points:
            if loop.is_wrapped and is_pending_before(program, point, loop):
                insert_sync(draft, "before", point)
            draft.insert("before", point, flush)
        draft.insert("after", node, flush)
        yield draft.finding(WAITS, "keep the tensors, and go through them later")
