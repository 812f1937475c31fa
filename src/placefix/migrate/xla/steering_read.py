"""Read a value that steers the loop after the optimizer's step, if nothing needs it before."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.captures import is_namesake
from placefix.training.loops import loop_around, own_work
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.tensors import is_fresh
from placefix.training.variables import is_shared
from placefix.training.work import Work

NAME = "steering-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for read in reads(program).values():
        match program.parent[read.node], read.tensor:
            case ast.Assign([ast.Name() as target]) as statement, ast.Name() as tensor:
                pass
            case _:
                continue
        if not loop_around(program, statement) or is_shared(program, target):
            continue
        last = None
        for later in program.after(statement):
            if any(_stops(node, target, tensor) for node in ast.walk(later)):
                break
            last = later if own_work(program, [later]) & Work.STEP else last
        if last and is_fresh(program, tensor):
            draft = Draft(program, spelling, statement)
            draft.delete(statement)
            draft.insert("after", last, program.code(statement))
            yield draft.finding("this runs a part of the step by itself", "read it after the step")


def _stops(node: ast.AST, target: ast.Name, tensor: ast.Name) -> bool:
    is_rebound = is_namesake(node, tensor) and isinstance(
        getattr(node, "ctx", None), ast.Store | ast.Del
    )
    is_exit = isinstance(node, ast.Break | ast.Continue | ast.Return)
    return is_rebound or is_exit or is_namesake(node, target)
