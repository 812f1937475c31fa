"""Give a loop that never syncs the sync that ends each step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import insert_sync
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import StepLoop, has_known_source, loaders_of, step_loops
from placefix.training.program import Program
from placefix.training.syncs import last_work, reads_of
from placefix.training.uses import can_wait
from placefix.training.work import Work

NAME = "missing-sync"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if not loop.body or loop.is_wrapped or loop.work & Work.SYNC:
            continue
        if has_known_source(program, loop) and (harm := _harm(program, loop)):
            # Reads that can wait go before the sync, where they can be turned into device work.
            last, *rest = loop.body[last_work(program, loop.body) :]
            readers = (
                s for s in rest if any(can_wait(program, r.node) for r in reads_of(program, [s]))
            )
            draft = Draft(program, spelling, loop.node)
            insert_sync(draft, "after", [last, *readers][-1])
            yield draft.finding(
                f"this loop never syncs, so {harm}",
                "call `torch_xla.sync()` at the end of each step",
            )


def _harm(program: Program, loop: StepLoop) -> str | None:
    if loop.work & Work.TRAINING:
        return "XLA compiles a larger graph at every step"
    if not (loop.work & Work.FORWARD and loaders_of(program, loop.node)):
        return None
    if not (found := reads_of(program, loop.body)):
        return "all its batches become one graph"
    is_needless = all(read.form == "number" and can_wait(program, read.node) for read in found)
    return "it has to wait for a read at every step" if is_needless else None
