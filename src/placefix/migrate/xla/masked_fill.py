"""`x[x < limit] = value` becomes `x.masked_fill_(x < limit, value)`, which has a fixed shape."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.operators import masked_assignments
from placefix.training.program import Program

NAME = "masked-fill"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for statement, target in masked_assignments(program):
        draft = Draft(program, spelling, target)
        call = f"{program.code(target.value)}.masked_fill_({program.code(target.slice)}, "
        draft.keep(statement, statement.value, call, ")")
        yield draft.finding(
            "indexing with a mask leaves the device in mid-step", "fill by the mask"
        )
