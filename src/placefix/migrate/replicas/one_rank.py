"""Keep what a single replica does, such as saving, from stalling or losing the others' work."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import keyword
from placefix.training.devices import XM
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.replicas import depends_on_rank, replicated_files
from placefix.training.syncs import always_syncs, is_bare_sync
from placefix.training.work import Work, reach, work_in

NAME = "one-rank"
CONSEQUENCE = Consequence.CRASH

_SAVE = f"{XM}.save"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    files = replicated_files(program)
    for call in program.calls(_SAVE):
        is_open = len(call.args) == 2 and not keyword(call, "master_only")
        if is_open and program.file_of(call) in files and depends_on_rank(program, call.args[1]):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "master_only", "False")
            yield draft.finding("`xm.save` writes only the first replica's file", "write them all")
    for loop in step_loops(program) if files else ():
        is_pending = False  # a step whose all-reduce has not run yet
        for statement in loop.body if program.file_of(loop.node) in files else ():
            if is_pending and isinstance(statement, ast.If) and _runs_a_graph(program, statement):
                draft = Draft(program, spelling, statement)
                draft.insert("before", statement, draft.spell("torch_xla.sync()"))
                if is_bare_sync(program, statement.body[0]):
                    draft.delete(statement.body[0])
                yield draft.finding("one replica may run the step without the others", "sync first")
                break
            is_pending |= bool(work_in(program, [statement]) & Work.STEP)
            is_pending &= not always_syncs(program, statement)


def _runs_a_graph(program: Program, branch: ast.If) -> bool:
    saves = any(program.called(node) == _SAVE for node in reach(program, [branch]))
    work = work_in(program, [branch])
    return not work & Work.STEP and (saves or bool(work & (Work.SYNC | Work.DEVICE)))
