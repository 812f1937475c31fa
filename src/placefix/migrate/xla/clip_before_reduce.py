"""Reduce gradients across replicas before they are clipped."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.steps import clip_before
from placefix.training.work import XLA_STEP, barrier_of

NAME = "clip-before-reduce"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(XLA_STEP):
        clip, statement = clip_before(program, call), program.as_statement(call)
        if not (clip and statement) or len(call.args) != 1:
            continue
        draft, optimizer = Draft(program, spelling, call), call.args[0]
        if all(option.arg == "barrier" for option in call.keywords):
            draft.insert("before", clip, draft.spell("xm.reduce_gradients({})", optimizer))
            draft.keep(call, optimizer, after=".step()")
            if barrier_of(call):
                draft.insert("after", statement, draft.spell("torch_xla.sync()"))
        yield draft.finding(
            "gradients are clipped before they are reduced, so each replica trains alone",
            "call `xm.reduce_gradients`, clip, then step",
        )
