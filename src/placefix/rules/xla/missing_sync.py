"""Give a training loop that never syncs the sync that ends each step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.analysis.training.loops import has_known_source, step_loops
from placefix.analysis.training.program import Program
from placefix.analysis.training.syncs import last_work
from placefix.analysis.training.work import Work
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if (
            loop.body
            and loop.work & Work.TRAINING
            and not (loop.is_wrapped or loop.work & Work.SYNC)
        ):
            if not has_known_source(program, loop):
                continue
            draft = Draft(program, spelling, loop.node)
            draft.insert(
                "after", loop.body[last_work(program, loop)], draft.spell("torch_xla.sync()")
            )
            yield draft.finding(
                "this loop never syncs, so XLA compiles a larger graph at every step",
                "call `torch_xla.sync()` at the end of each step",
            )
