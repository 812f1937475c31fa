"""Serve the reads at the end of a step with one transfer, and no graph of their own."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import copies
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.computed_reads import dictionaries_read_by_item
from placefix.training.program import Program
from placefix.training.step_functions import step_bodies
from placefix.training.tails import tail_copy

NAME = "host-copies"
CONSEQUENCE = Consequence.SLOW

_HELP = "copy the tensors to the CPU once"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for body in step_bodies(program):
        if copy := tail_copy(program, body):
            draft = Draft(program, spelling, next(iter(copy.variables.values())))
            draft.insert("before", copy.point, copies(draft, copy.variables))
            yield draft.finding("each read from here on is a transfer or a graph of its own", _HELP)
    for items, table in dictionaries_read_by_item(program):
        draft = Draft(program, spelling, items)
        draft.replace(items, draft.spell("zip({0}, to_host(*{0}.values()))", table))
        yield draft.finding("each of these values is a transfer", _HELP)
