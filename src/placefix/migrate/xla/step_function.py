"""Sync in a function that steps an optimizer, where no loop that could sync is seen to call it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import insert_sync
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import own_work
from placefix.training.program import Program
from placefix.training.step_functions import uncalled_steps
from placefix.training.syncs import last_work
from placefix.training.work import Work

NAME = "step-function"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for function, step in uncalled_steps(program).items():
        if not own_work(program, function.body) & Work.SYNC:
            last = function.body[last_work(program, function.body)]
            draft = Draft(program, spelling, program.statement_of(step))
            insert_sync(draft, "before" if isinstance(last, ast.Return) else "after", last)
            yield draft.finding("nothing ends this step", "call `torch_xla.sync()`")
