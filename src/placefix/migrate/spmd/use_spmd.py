"""Switch a script to SPMD before it uses a device."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import AddDefinition
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.imports import after_imports
from placefix.training.program import Program
from placefix.training.replicas import replicated_files
from placefix.training.scripts import scripts

NAME = "use-spmd"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    splitting = set(map(program.file_of, program.calls("torch_xla.distributed.spmd.get_1d_mesh")))
    switched = set(map(program.file_of, program.calls("torch_xla.runtime.use_spmd")))
    for script, files in scripts(program).items():
        if files & splitting and not files & switched and script not in replicated_files(program):
            first = after_imports(program, program.trees[script].body[-1])
            draft = Draft(program, spelling, first)
            draft.changes.append(AddDefinition(script, draft.spell("xr.use_spmd()"), first))
            yield draft.finding("without SPMD a process has one device", "call `xr.use_spmd()`")
