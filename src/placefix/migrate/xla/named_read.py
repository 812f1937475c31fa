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
from placefix.training.reads import around, reads, terms
from placefix.training.sums import addition
from placefix.training.uses import can_wait, uses_of

NAME = "named-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for value in dict.fromkeys(around(program, read.node) for read in reads(program).values()):
        target = assigned_to(program, value)
        if not isinstance(target, ast.Name) or addition(program.statement_of(value)):
            continue
        if not (
            loops_running(program, value) and terms(program, value) and can_wait(program, value)
        ):
            continue
        uses = uses_of(program, target)
        if uses and all(
            can_wait(program, use) or not _is_occasional(program, value, use) for use in uses
        ):
            draft = Draft(program, spelling, value)
            leave_on_device(draft, value)
            for use in uses:
                draft.append(use, ".item()")
            yield draft.finding("this waits for the device in mid-step", "read it where it is used")


def _is_occasional(program: Program, value: ast.expr, use: ast.expr) -> bool:
    """Whether the read already runs no more often than this use does."""
    block = program.parent[program.statement_of(value)]
    return program.is_within(use, block) and not program.is_conditional(use, block)
