"""Slice a device tensor without a new compilation for each offset."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.program import Program
from placefix.analysis.training.slices import MovingIndex, moving_indices
from placefix.analysis.training.variables import assigned_to, loads
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_MESSAGE = "XLA compiles the step again for each new value of this index"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in moving_indices(program):
        node, index, draft = found.node, found.index, Draft(program, spelling, found.node)
        if _can_copy(program, found):
            dim = f", dim={found.dim}" if found.dim else ""
            if isinstance(index, ast.Slice):
                bounds = (program.code(b) if b else "None" for b in (index.lower, index.upper))
                draft.keep(node, node.value, draft.spell("take("), f", {', '.join(bounds)}{dim})")
            elif isinstance(index, ast.Name):
                after = f", {index.id}, {index.id} + 1{dim}).squeeze({found.dim})"
                draft.keep(node, node.value, draft.spell("take("), after)
        yield draft.finding(
            _MESSAGE, "index with a tensor, or slice on the host and move the piece"
        )


def _can_copy(program: Program, found: MovingIndex) -> bool:
    """A slice is a view, so a copy will do only if nothing is written through it."""
    node = found.node
    target = assigned_to(program, node)
    for use in (node, *(loads(program, target) if isinstance(target, ast.Name) else ())):
        parent = program.parent[use]
        if getattr(parent, "attr", "").endswith("_") or isinstance(
            getattr(parent, "ctx", 0), ast.Store
        ):
            return False
    is_plain = found.dim is not None and not getattr(found.index, "step", None)
    return is_plain and isinstance(node.ctx, ast.Load)
