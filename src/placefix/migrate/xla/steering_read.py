"""Read a value that the program needs after the optimizer's step, if nothing needs it before."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.moving import movable_reads
from placefix.training.program import Program

NAME = "steering-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for statement, update in movable_reads(program):
        draft = Draft(program, spelling, statement)
        draft.delete(statement)
        draft.insert("after", update, program.code(statement))
        yield draft.finding("this runs a part of the step by itself", "read it after the step")
