"""Keep what a single replica does, such as saving, from stalling or losing the others' work."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import keyword
from placefix.semantic.search import reachable
from placefix.training.devices import XM
from placefix.training.lockstep import early_statements, trailing_branches
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.replicas import depends_on_rank, replicated_files
from placefix.training.syncs import is_bare_sync

NAME = "one-rank"
CONSEQUENCE = Consequence.CRASH

_SAVE = f"{XM}.save"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    files = replicated_files(program)
    for call in program.calls(_SAVE):
        is_open = len(call.args) == 2 and not keyword(call, "master_only")
        file = program.file_of(call)
        # One that the port wrote was a `torch.save`, which writes wherever it is called.
        if (
            is_open
            and file in files
            and (file.is_edited(call.func) or _is_for_some_ranks(program, call))
        ):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "master_only", "False")
            yield draft.finding("`xm.save` writes only in a host's first replica", "always write")
    for loop in (loop for loop in step_loops(program) if program.file_of(loop.node) in files):
        for early in early_statements(program, loop):
            draft = Draft(program, spelling, early)
            draft.insert("before", early, draft.spell("torch_xla.sync()"))
            if isinstance(early, ast.If) and is_bare_sync(program, early.body[0]):
                draft.delete(early.body[0])
            yield draft.finding("one replica may run the step without the others", "sync first")
        for branch in trailing_branches(program, loop):
            draft = Draft(program, spelling, branch)
            draft.insert("after", branch.body[-1], draft.spell("torch_xla.sync()"))
            yield draft.finding("one replica's next step would differ from the others'", "sync it")


def _is_for_some_ranks(program: Program, save: ast.Call) -> bool:
    """Whether the program itself chooses who saves, or saves one file for each rank."""
    calls = reachable([save], lambda call: program.callers(program.scope_of(call)))
    tests = (n.test for call in calls for n in program.enclosing(call) if isinstance(n, ast.If))
    return any(depends_on_rank(program, node) for node in (save.args[1], *tests))
