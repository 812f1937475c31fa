"""Slice a device tensor without a new compilation for each offset."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.program import Program
from placefix.analysis.training.slices import MovingIndex, moving_indices, moving_windows
from placefix.analysis.training.variables import assigned_to, mentions
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_MESSAGE = "XLA compiles the step again for each new value of this index"
_HELP = "index with a tensor, or slice on the host and move the piece"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in moving_indices(program):
        node, index, draft = found.node, found.index, Draft(program, spelling, found.node)
        if _can_copy(program, found):
            dim = f", dim={found.dim}" if found.dim else ""
            if isinstance(index, ast.Slice):
                ends = (program.code(b) if b else "None" for b in (index.lower, index.upper))
                draft.keep(node, node.value, draft.spell("take("), f", {', '.join(ends)}{dim})")
            elif isinstance(index, ast.Name):
                after = f", {index.id}, {index.id} + 1{dim}).squeeze({found.dim})"
                draft.keep(node, node.value, draft.spell("take("), after)
        yield draft.finding(_MESSAGE, _HELP)
    for call, tensor in moving_windows(program):
        draft, (axis, first, length) = Draft(program, spelling, call), call.args
        if isinstance(first, ast.Name | ast.Attribute) and _is_only_read(program, call):
            bounds = draft.spell(", {0}, {0} + {1}, dim={2})", first, length, axis)
            draft.keep(call, tensor, draft.spell("take("), bounds)
        yield draft.finding(_MESSAGE, _HELP)


def _can_copy(program: Program, found: MovingIndex) -> bool:
    is_plain = found.dim is not None and not getattr(found.index, "step", None)
    return is_plain and isinstance(found.node.ctx, ast.Load) and _is_only_read(program, found.node)


def _is_only_read(program: Program, view: ast.expr) -> bool:
    """A slice is a view, so a copy will do only if nothing is written through it."""
    target = assigned_to(program, view)
    uses = mentions(program, target) if isinstance(target, ast.Name) else []
    users = [(use, program.parent[use]) for use in (view, *uses)]
    return not any(
        getattr(user, "attr", "").endswith("_")
        or (isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Store))
        or (isinstance(user, ast.AugAssign) and user.target is use)
        for use, user in users
    )
