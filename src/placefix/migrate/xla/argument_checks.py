"""Stop distributions from checking their arguments, which reads from the device in mid-step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.operators import checked_distributions
from placefix.training.program import Program

NAME = "argument-checks"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in checked_distributions(program):
        draft = Draft(program, spelling, call)
        draft.add_keyword(call, "validate_args", "False")
        yield draft.finding(
            "this distribution reads from the device to check its arguments",
            "pass `validate_args=False`",
        )
