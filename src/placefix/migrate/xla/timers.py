"""Wait for the device wherever the program did, so that its timers measure the work."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.training.cuda_code import library_calls
from placefix.training.devices import XM
from placefix.training.program import Program
from placefix.training.work import SYNCS

NAME = "timers"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*SYNCS):
        if constant(argument(call, 0, "wait")) is not True:
            continue
        statement, draft = program.statement_of(call), Draft(program, spelling, call)
        later = (name for s in program.after(statement)[:1] for name in library_calls(program, s))
        if f"{XM}.wait_device_ops" not in later:
            if program.as_statement(call):
                draft.insert("after", statement, draft.spell("xm.wait_device_ops()"))
            message = "this returns before the device has finished, so a timer after it is early"
            yield draft.finding(message, "call `xm.wait_device_ops()` after it")
