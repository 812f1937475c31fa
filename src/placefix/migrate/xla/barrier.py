"""Take the sync out of the optimizer's step, so that it can go at the end of the iteration."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import loops_running
from placefix.training.program import Program
from placefix.training.work import XLA_STEP, barrier_of

NAME = "barrier"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(XLA_STEP):
        if (barrier := barrier_of(call)) and loops_running(program, call):
            draft = Draft(program, spelling, call)
            draft.remove_argument(call, barrier)
            yield draft.finding("this syncs in the middle of a step", "sync once, at its end")
