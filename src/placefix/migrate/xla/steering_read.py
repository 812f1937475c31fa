"""Read a value after the optimizer's step, if nothing needs it before.

A check that ends the program, such as one for a loss that is not finite, moves with it.
"""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import kept
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.moving import moves
from placefix.training.program import Program

NAME = "steering-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for move in moves(program):
        draft = Draft(program, spelling, move.statements[0])
        for statement in move.statements:
            if statement in move.snapshots:
                target, read = move.snapshots[statement]
                draft.keep(read.node, read.tensor, after=kept(program, read.tensor))
                reader = program.called(read.node).removeprefix("builtins.")
                number = f"{reader}({target.id})" if reader else f"{target.id}.item()"
                draft.insert("after", move.last, f"{target.id} = {number}")
            else:
                draft.move(statement, after=move.last)
        yield draft.finding("this runs a part of the step by itself", "read it after the step")
