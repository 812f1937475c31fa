"""Report the reads that a loop still waits for at every step."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.syncs import runs_at_every_step
from placefix.training.uses import can_wait

NAME = "reads-left"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for read in reads(program).values():
        if not runs_at_every_step(program, read.node):
            continue
        if read.form not in ("number", "truth") or can_wait(program, read.node):
            reason = "postponing it could not be shown to keep the program's meaning"
            help = "keep the tensor, and read it after the loop or in `xm.add_step_closure`"
        else:
            reason = "the program needs its value at once"
            help = "if it can wait, read it every few steps, or decide with `torch.where`"
        yield advice(program, read.node, f"this read stays in every step: {reason}", help)
