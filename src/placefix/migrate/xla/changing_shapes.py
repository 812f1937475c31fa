"""Report the inputs of a model whose length changes from step to step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.shapes import changing_inputs

NAME = "changing-shapes"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in changing_inputs(program):
        reason = "this input has another length at each step, and XLA compiles for each shape"
        yield advice(program, call, reason, "pad to a few fixed lengths, and mask the padding")
