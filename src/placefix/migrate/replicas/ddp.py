"""Replace `DistributedDataParallel`: the XLA step averages the gradients."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.training.program import Program
from placefix.training.replicas import DDP, files_that_place

NAME = "ddp"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*DDP):
        model = argument(call, 0, "module")
        is_for_all = argument(call, None, "process_group") is None
        if model and is_for_all and program.file_of(call) in files_that_place(program):
            draft = Draft(program, spelling, call)
            replica = draft.spell("Replica(")
            draft.keep(call, model, replica, ")")
            for name in program.uncalled(*DDP):
                if program.file_of(name) is program.file_of(call):
                    draft.replace(name, replica.removesuffix("("))
            yield draft.finding("DDP reduces gradients outside XLA's graph", "reduce in the step")
