"""Leave a number on the device if all that it does is to go back there."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import loops_running
from placefix.training.program import Program
from placefix.training.reads import operand_for_the_device, reads, terms

NAME = "needless-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    found = (read.node for read in reads(program).values() if loops_running(program, read.node))
    for operand in dict.fromkeys(operand_for_the_device(program, node) for node in found):
        if operand and terms(program, operand):
            draft = Draft(program, spelling, operand)
            leave_on_device(draft, operand, lasting=False)
            yield draft.finding("this waits for the device in mid-step", "use the tensor itself")
