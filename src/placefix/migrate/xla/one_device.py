"""Report a `DataParallel` that a port for one device leaves idle."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.replicas import DATA_PARALLEL, replicated_files

NAME = "one-device"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*DATA_PARALLEL):
        if program.file_of(call) not in replicated_files(program):
            help = "port with `--multi-device` to use them all"
            yield advice(program, call, "`DataParallel` uses one XLA device", help)
