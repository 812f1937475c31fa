"""Remove a sync that cuts a step in two."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.replicas import replicated_files
from placefix.training.syncs import early_syncs

NAME = "early-sync"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if program.file_of(loop.node) in replicated_files(program):
            continue  # there it may be what runs a collective
        for statement in early_syncs(program, loop):
            draft = Draft(program, spelling, statement)
            draft.delete(statement)
            yield draft.finding("what follows this sync is a second graph", "sync once, at the end")
