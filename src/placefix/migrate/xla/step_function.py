"""Sync in a function that steps an optimizer, where no loop that could sync is seen to call it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import insert_sync
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.devices import files_with_a_device
from placefix.training.loops import loops_running, own_work
from placefix.training.program import Program
from placefix.training.syncs import last_work
from placefix.training.work import Work, optimizer_steps

NAME = "step-function"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for step in optimizer_steps(program):
        function = program.scope_of(step)
        loops = loops_running(program, step)
        if loops and all(loop.body or loop.is_wrapped for loop in loops):
            continue
        if not isinstance(function, ast.FunctionDef):
            continue
        is_whole = own_work(program, function.body) & (Work.TRAINING | Work.SYNC) == Work.TRAINING
        if is_whole and program.file_of(step) in files_with_a_device(program):
            last = function.body[last_work(program, function.body)]
            draft = Draft(program, spelling, program.statement_of(step))
            insert_sync(draft, "before" if isinstance(last, ast.Return) else "after", last)
            yield draft.finding("nothing ends this step", "call `torch_xla.sync()`")
