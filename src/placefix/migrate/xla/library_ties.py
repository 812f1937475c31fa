"""Keep the weights that a library may have tied, as transformers ties embeddings and heads."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.in_place import keep_parameters
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.parameters import keeps_parameters, module_moves
from placefix.training.program import Program
from placefix.training.ties import (
    library_inside,
    modules_moved_by_libraries,
    other_ties,
    ties_by_library_after,
)

NAME = "library-ties"
CONSEQUENCE = Consequence.WRONG

_HELP = "have the move keep the parameter objects"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for move, module in module_moves(program).items():
        if keeps_parameters(program, move) or ties_by_library_after(program, move):
            continue
        if library := library_inside(program, module):
            draft = Draft(program, spelling, move)
            keep_parameters(draft, move)
            message = f"this move unties any weights that `{library}` has tied"
            yield draft.finding(message, _HELP)
    for module, manager in modules_moved_by_libraries(program):
        if library_inside(program, module) or any(other_ties(program, module)):
            draft = Draft(program, spelling, module)
            device = f"{program.code(manager)}.device" if manager else draft.device()
            draft.wrap(module, draft.spell("move_in_place("), f", {device})")
            yield draft.finding("the library's move to XLA unties any tied weights", _HELP)
