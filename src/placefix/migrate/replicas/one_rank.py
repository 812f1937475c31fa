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
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.replicas import depends_on_rank, replicated_files
from placefix.training.syncs import always_syncs, is_bare_sync, waits
from placefix.training.work import Work, work_in

NAME = "one-rank"
CONSEQUENCE = Consequence.CRASH

_SAVE = f"{XM}.save"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    files = replicated_files(program)
    for call in program.calls(_SAVE):
        is_open = len(call.args) == 2 and not keyword(call, "master_only")
        if is_open and program.file_of(call) in files and _is_for_some_ranks(program, call):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "master_only", "False")
            yield draft.finding("`xm.save` writes only in a host's first replica", "always write")
    for loop in step_loops(program) if files else ():
        for branch in (
            _early_branches(program, loop.body) if program.file_of(loop.node) in files else ()
        ):
            draft = Draft(program, spelling, branch)
            draft.insert("before", branch, draft.spell("torch_xla.sync()"))
            if is_bare_sync(program, branch.body[0]):
                draft.delete(branch.body[0])
            yield draft.finding("one replica may run the step without the others", "sync first")
            break


def _early_branches(program: Program, step: list[ast.stmt]) -> Iterator[ast.If]:
    """Each `if` that could run the step's all-reduce in only some of the replicas."""
    is_pending = False
    for statement in step:
        if is_pending and isinstance(statement, ast.If) and _runs_a_graph(program, statement):
            yield statement
        is_pending |= bool(work_in(program, [statement]) & Work.STEP)
        is_pending &= not always_syncs(program, statement)


def _is_for_some_ranks(program: Program, save: ast.Call) -> bool:
    """Whether the program itself chooses who saves, or saves one file for each rank."""
    calls = reachable([save], lambda call: program.callers(program.scope_of(call)))
    tests = (n.test for call in calls for n in program.enclosing(call) if isinstance(n, ast.If))
    return any(depends_on_rank(program, node) for node in (save.args[1], *tests))


def _runs_a_graph(program: Program, branch: ast.If) -> bool:
    work = work_in(program, [branch])
    if work & (Work.STEP | Work.COLLECTIVE):  # all replicas take it, or the original hangs too
        return False
    return waits(program, [branch]) or bool(work & (Work.SYNC | Work.DEVICE))
