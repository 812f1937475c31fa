"""Report the reads that a loop still waits for at every step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.reads import Read, around, reads
from placefix.training.reports import is_report
from placefix.training.syncs import runs_at_every_step
from placefix.training.uses import can_wait, uses_of_value

NAME = "reads-left"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    left = [read for read in reads(program).values() if runs_at_every_step(program, read.node)]
    # One entry for each statement.
    for read in {program.statement_of(read.node): read for read in reversed(left)}.values():
        if read.form in ("number", "truth") and not can_wait(program, read.node):
            reason = "the program needs its value at once"
            help = "if it can wait, read it every few steps, or decide with `torch.where`"
        elif read.form == "copies":
            reason = "it is the one transfer for all that the rest of the step looks at"
            help = "if that can wait, do it every few steps"
        elif _is_only_shown(program, read):
            reason, help = "every step shows it", "show it every few steps"
        elif read.form in ("array", "list", "tensor"):
            reason = "the step goes on with it on the host"
            help = "if that can wait, keep the tensor, and read it after the loop"
        else:
            reason = "postponing it could not be shown to keep the program's meaning"
            help = "keep the tensor, and read it after the loop or in `xm.add_step_closure`"
        yield advice(program, read.node, f"this read stays in every step: {reason}", help)


def _is_only_shown(program: Program, read: Read) -> bool:
    uses = uses_of_value(program, around(program, read.node)) or ()
    return bool(uses) and all(is_report(program, program.statement_of(use)) for use in uses)
