"""Report training that still runs on the CPU."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.cpu_scripts import backward_passes_on_host
from placefix.training.host_only import cpu_demands
from placefix.training.program import Program
from placefix.training.scripts import scripts_with

NAME = "host-training"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in backward_passes_on_host(program):
        script = scripts_with(program, [call])
        reasons = (
            why for node, why in cpu_demands(program).items() if program.file_of(node) in script
        )
        if reason := next(reasons, None):
            help = "give that up and port again, or keep this script on the CPU"
            yield advice(program, call, f"this still trains on the CPU, because {reason}", help)
        else:
            help = "move the model with `.to(device)` before its optimizer is built, and port again"
            yield advice(program, call, "this still trains on the CPU", help)
