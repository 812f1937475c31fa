"""Keep a tensor in a variable that held a number, and read it where it is needed."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.training.loops import loops_running
from placefix.training.program import Program
from placefix.training.reads import terms
from placefix.training.sums import addition
from placefix.training.uses import can_wait, numbers_read, uses_of

NAME = "named-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for value in numbers_read(program):
        statement, uses = program.statement_of(value), uses_of(program, assigned_to(program, value))
        if not (uses and loops_running(program, value) and terms(program, value)):
            continue
        if (
            can_wait(program, value)
            and not addition(statement)
            and all(
                can_wait(program, use) or not _always_follows(program, use, statement)
                for use in uses
            )
        ):
            draft = Draft(program, spelling, value)
            leave_on_device(draft, value)
            for use in uses:
                draft.append(use, ".item()")
            yield draft.finding("this waits for the device in mid-step", "read it where it is used")


def _always_follows(program: Program, use: ast.expr, statement: ast.stmt) -> bool:
    outer = program.parent[statement]
    return program.is_within(use, outer) and not program.is_conditional(use, outer)
