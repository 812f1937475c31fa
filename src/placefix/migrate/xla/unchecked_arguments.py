"""Report the distributions that do not check their arguments, since a NaN then goes unnoticed."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.training.operators import distributions
from placefix.training.program import Program

NAME = "unchecked-arguments"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in distributions(program):
        if constant(argument(call, None, "validate_args")) is False:
            reason = "this distribution does not raise on a NaN or another invalid argument"
            help = "pass `validate_args=True` to debug; each check then runs a graph"
            yield advice(program, call, reason, help)
