"""Move a model before its optimizer is built."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.in_place import keep_parameters
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.parameters import late_moves
from placefix.training.program import Program

NAME = "late-move"
CONSEQUENCE = Consequence.WRONG

_MESSAGE = "the optimizer keeps the parameters that this move replaces, so nothing trains"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for move, before in late_moves(program).items():
        draft, statement = Draft(program, spelling, move), program.statement_of(move)
        if before:
            draft.delete(statement)
            draft.insert("before", before, program.code(statement))
            yield draft.finding(_MESSAGE, "move the model first")
        else:
            keep_parameters(draft, move)
            yield draft.finding(_MESSAGE, "have the move keep the parameter objects")
