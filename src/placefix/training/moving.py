"""Reads in the middle of a step that can move behind the optimizer's update."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.scopes import mentions, stores
from placefix.training.loops import loop_around, own_work
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.tensors import is_fresh
from placefix.training.variables import is_shared
from placefix.training.work import Work


def movable_reads(program: Program) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    """Each `number = loss.item()` that nothing needs before the update, and the update."""
    for read in reads(program).values():
        match program.parent[read.node], read.tensor:
            case ast.Assign([ast.Name() as target]) as statement, ast.Name() as tensor:
                if not loop_around(program, statement) or is_shared(program, target):
                    continue
                update = None
                for later in program.after(statement):
                    if any(_conflicts(program, n, target, tensor) for n in program.within(later)):
                        break
                    update = later if own_work(program, [later]) & Work.STEP else update
                if update and is_fresh(program, tensor):
                    yield statement, update


def _conflicts(program: Program, node: ast.AST, target: ast.Name, tensor: ast.Name) -> bool:
    is_exit = isinstance(node, ast.Break | ast.Continue | ast.Return)
    return is_exit or node in (*stores(program, tensor), *mentions(program, target))
