"""Return the tensor from a step function, and leave the reading to its callers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.results import returned_numbers

NAME = "returned-read"
CONSEQUENCE = Consequence.SLOW

_NUMBERS = ("builtins.float", "builtins.int")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for function, key, values, uses in returned_numbers(program):
        draft = Draft(program, spelling, values[0])
        for value in values:
            leave_on_device(draft, value)
        match function.returns:
            case ast.Subscript(_, ast.Tuple(parts)) if isinstance(key, int) and key < len(parts):
                draft.replace(parts[key], draft.spell("torch.Tensor"))
            case ast.Name() as annotation if program.name_of(annotation) in _NUMBERS:
                draft.replace(annotation, draft.spell("torch.Tensor"))
        for use in uses:
            draft.append(use, ".item()")
        yield draft.finding(WAITS, "return the tensor")
