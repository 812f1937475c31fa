"""Give a loop that never syncs the sync that ends each step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import (
    StepLoop,
    has_known_source,
    loaders_of,
    own_nodes,
    step_loops,
)
from placefix.training.program import Program
from placefix.training.reads import reads_in
from placefix.training.syncs import last_work
from placefix.training.uses import can_wait
from placefix.training.work import Work

NAME = "missing-sync"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if not loop.body or loop.is_wrapped or loop.work & Work.SYNC:
            continue
        if has_known_source(program, loop) and (harm := _harm(program, loop)):
            draft, index = Draft(program, spelling, loop.node), last_work(program, loop.body)
            # Reads that can wait go before the sync, where they can be turned into device work.
            for later, statement in enumerate(loop.body[index:], index):
                if any(can_wait(program, r.node) for r in reads_in(program, ast.walk(statement))):
                    index = later
            draft.insert("after", loop.body[index], draft.spell("torch_xla.sync()"))
            yield draft.finding(
                f"this loop never syncs, so {harm}",
                "call `torch_xla.sync()` at the end of each step",
            )


def _harm(program: Program, loop: StepLoop) -> str | None:
    if loop.work & Work.TRAINING:
        return "XLA compiles a larger graph at every step"
    if not (loop.work & Work.FORWARD and loaders_of(program, loop.node)):
        return None
    found = list(reads_in(program, own_nodes(program, loop.body)))
    if not found:
        return "all its batches become one graph"
    is_needless = all(read.form == "number" and can_wait(program, read.node) for read in found)
    return "it has to wait for a read at every step" if is_needless else None
