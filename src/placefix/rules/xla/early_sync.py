"""Remove a sync that cuts a step in two."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.analysis.training.loops import step_loops
from placefix.analysis.training.program import Program
from placefix.analysis.training.replicas import replicated_files
from placefix.analysis.training.syncs import early_syncs
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if program.file_of(loop.node) in replicated_files(program):
            continue  # there it may be what runs a collective
        for statement in early_syncs(program, loop):
            draft = Draft(program, spelling, statement)
            draft.delete(statement)
            yield draft.finding("what follows this sync is a second graph", "sync once, at the end")
