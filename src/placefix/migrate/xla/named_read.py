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
from placefix.training.loops import StepLoop, loops_running, rest_of_step
from placefix.training.program import Program
from placefix.training.reads import reads, terms
from placefix.training.reports import is_report
from placefix.training.sums import addition
from placefix.training.syncs import can_follow_the_sync, reads_of
from placefix.training.uses import can_wait, numbers_read, uses_of

NAME = "named-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for value in numbers_read(program):
        statement, uses = program.statement_of(value), uses_of(program, assigned_to(program, value))
        if not (uses and loops_running(program, value) and terms(program, value)):
            continue
        if any(_is_free(program, value, uses, loop) for loop in loops_running(program, value)):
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
    return program.is_within(use, outer) and not program.is_conditional(
        program.statement_of(use), outer
    )


def _is_free(program: Program, value: ast.expr, uses: list[ast.Name], loop: StepLoop) -> bool:
    """Whether it is only shown, after the sync, where arithmetic on the device would be a graph."""
    if loop.is_wrapped and value in reads(program):
        return False  # a step closure needs no sync of its own
    # Any other read that follows may yet become device work, which moves the sync down.
    rest = rest_of_step(program, value, loop)
    later = [*uses, *(read.node for read in reads_of(program, rest))]
    is_shown = all(is_report(program, program.statement_of(node)) for node in later)
    return is_shown and can_follow_the_sync(program, value, loop)
