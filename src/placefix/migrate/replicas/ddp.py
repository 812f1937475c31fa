"""Replace `DistributedDataParallel`: the XLA step averages the gradients."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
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
            replica = draft.helper("Replica", call)
            kept = (program.code(option) for option in call.keywords if _matters(option))
            draft.keep(call, model, f"{replica}(", "".join(f", {option}" for option in kept) + ")")
            for name in program.uncalled(*DDP):
                if program.file_of(name) is program.file_of(call):
                    draft.replace(name, replica)
            yield draft.finding("DDP reduces gradients outside XLA's graph", "reduce in the step")


def _matters(option: ast.keyword) -> bool:
    """`find_unused_parameters` has no effect any more, but stays for the report to point at."""
    if option.arg == "find_unused_parameters":
        return constant(option.value) is not False
    return option.arg == "broadcast_buffers"
