"""Report what makes XLA compile again after the first epoch, a fixed number of times."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.variants import (
    best_values,
    occasional_outputs,
    rates_of_one,
    restarted_sums,
)

NAME = "late-compiles"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    def late(node: ast.expr | ast.stmt, reason: str, way: str) -> Finding:
        return advice(program, node, reason, f"accept it, since it does not recur, or {way}")

    for rate in rates_of_one(program):
        reason = "XLA builds a rate of exactly 1 into the step, and compiles again when it changes"
        yield late(rate, reason, "start at 0.999")
    for statement in restarted_sums(program):
        reason = "this sum restarts as a Python 0, so the second epoch's first step compiles again"
        yield late(statement, reason, "start it as a tensor on the device")
    for statement in best_values(program):
        reason = (
            "this best value becomes a tensor, so its comparisons compile again in later epochs"
        )
        yield late(statement, reason, "compare Python numbers")
    for closure in occasional_outputs(program):
        reason = "only some steps keep these values, so steps with and without them compile apart"
        yield late(closure, reason, "return them to the loop at every step")
