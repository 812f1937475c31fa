"""Feed meters with tensors, and read their figures only where they are used."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.meters import feeds_meter
from placefix.training.program import Program
from placefix.training.reads import terms
from placefix.training.step_functions import is_in_a_step
from placefix.training.sums import addition
from placefix.training.tensors import Number
from placefix.training.uses import numbers_read

NAME = "meters"
CONSEQUENCE = Consequence.SLOW

_CONVERSIONS = ("builtins.float", "builtins.int", "torch.as_tensor")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for value in numbers_read(program):
        added = addition(program.statement_of(value))
        value = added.term if added and program.is_within(added.term, value) else value
        if not is_in_a_step(program, value) or not terms(program, value):
            continue
        if meter := feeds_meter(program, value):
            draft = Draft(program, spelling, value)
            leave_on_device(draft, value)
            for reader in meter.readers:
                if program.called(program.parent[reader]) not in _CONVERSIONS:
                    _read(draft, reader, "float" if reader.attr in meter.ratios else meter.kind)
            yield draft.finding(WAITS, "give the meter the tensor")


def _read(draft: Draft, figure: ast.expr, kind: Number | None) -> None:
    """Until the meter is first fed, the figure is still a Python number."""
    if kind is None:
        draft.wrap(figure, draft.spell("torch.as_tensor(", near=figure), ").item()")
    else:
        draft.wrap(figure, "float(" if kind == "float" else "int(", ")")
