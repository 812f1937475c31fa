"""Slice a device tensor without a new compilation for each offset."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.slices import is_only_read, moving_indices, moving_windows

NAME = "moving-slice"
CONSEQUENCE = Consequence.SLOW

_MESSAGE = "XLA compiles the step again for each new value of this index"
_HELP = "index with a tensor, or slice on the host and move the piece"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in moving_indices(program):
        node, draft = found.node, Draft(program, spelling, found.node)
        bounds, writing = _bounds(program, found.index), program.parent[node]
        if bounds and found.dim is not None and is_only_read(program, node):
            dim = f", dim={found.dim}" if found.dim else ""
            squeeze = "" if isinstance(found.index, ast.Slice) else f".squeeze({found.dim})"
            draft.keep(node, node.value, draft.spell("take("), f", {bounds}{dim}){squeeze}")
        elif (
            bounds
            and found.dim == 0
            and isinstance(writing, ast.Assign)
            and writing.targets == [node]
        ):
            draft.keep(writing, writing.value, draft.spell("put({}, {}, ", node.value, bounds), ")")
        yield draft.finding(_MESSAGE, _HELP)
    for call, tensor in moving_windows(program):
        draft, (axis, first, length) = Draft(program, spelling, call), call.args
        if isinstance(first, ast.Name | ast.Attribute) and is_only_read(program, call):
            bounds = draft.spell(", {0}, {0} + {1}, dim={2})", first, length, axis)
            draft.keep(call, tensor, draft.spell("take("), bounds)
        yield draft.finding(_MESSAGE, _HELP)


def _bounds(program: Program, index: ast.expr) -> str | None:
    match index:
        case ast.Slice(lower, upper, None):
            return ", ".join(program.code(end) if end else "None" for end in (lower, upper))
        case ast.Name() | ast.Attribute():
            return f"{program.code(index)}, {program.code(index)} + 1"
    return None
