"""Keep a pool of earlier outputs on the CPU: each random choice of rows would be a new graph."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.pools import pool_calls
from placefix.training.program import Program

NAME = "sample-pool"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for calls in pool_calls(program):
        draft = Draft(program, spelling, calls[0])
        for call in calls:
            draft.append(call.args[0], ".cpu()")
            draft.append(call, f".to({draft.device(call)})")
        yield draft.finding(
            "this picks other rows at each step, and XLA compiles for each choice",
            "keep the pool on the CPU",
        )
