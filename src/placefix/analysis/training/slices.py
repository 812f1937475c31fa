"""Indexing a device tensor with a Python number that changes from step to step."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.analysis.training.loops import layers, loops_running, step_loop
from placefix.analysis.training.program import Program
from placefix.analysis.training.tensors import is_on_device
from placefix.analysis.training.variables import definitions, reaching
from placefix.analysis.values import NUMBER, Tensor


@dataclass(frozen=True)
class MovingIndex:
    node: ast.Subscript
    index: ast.expr
    dim: int | None  # None if other dimensions are indexed as well


def moving_indices(program: Program) -> Iterator[MovingIndex]:
    for node in program.every(ast.Subscript):
        values = program.values(node.value)
        if not loops_running(program, node) or set(map(type, values)) != {Tensor}:
            continue
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        used = [part for part in parts if ast.unparse(part) != ":"]
        for part in used:
            first = part.lower if isinstance(part, ast.Slice) else part
            if first and _moves(program, first) and is_on_device(program, node.value):
                yield MovingIndex(node, part, parts.index(part) if len(used) == 1 else None)
                break


def _moves(program: Program, node: ast.expr, depth: int = 0) -> bool:
    """Whether it is a Python number that depends on the variable of a step loop."""
    if depth > 6 or any(type(value) is Tensor for value in program.values(node)):
        return False
    if isinstance(node, ast.BinOp):
        return _moves(program, node.left, depth + 1) or _moves(program, node.right, depth + 1)
    if not isinstance(node, ast.Name):
        return False
    for store in reaching(program, node):
        statement = program.statement_of(store)
        if isinstance(statement, ast.AugAssign) and loops_running(program, statement):
            return True
        if isinstance(statement, ast.For) and step_loop(program, statement):
            counters = ("builtins.range", "builtins.enumerate", "tqdm.trange")
            is_counted = any(program.called(p) in counters for p in layers(program, statement.iter))
            return is_counted or NUMBER in program.values(node)
    return any(_moves(program, source, depth + 1) for source in definitions(program, node) or ())
