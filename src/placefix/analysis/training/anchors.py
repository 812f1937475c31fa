"""Naming the device that a program trains on, at some point in its code."""

from __future__ import annotations

import ast

from placefix.analysis.anchors import Source, anchors_in
from placefix.analysis.places import away_from_host
from placefix.analysis.training.devices import is_device, is_index, moved_to
from placefix.analysis.training.program import Program, in_order, remembered, start
from placefix.analysis.training.variables import is_bound_in, parameter_of, stores, variable_of
from placefix.analysis.values import Tensor

_CHOSEN = (Source.DEVICE, Source.STORED_DEVICE, Source.GLOBAL_DEVICE)


def device_at(program: Program, node: ast.AST) -> str | None:
    """What the nearest code moves things to, or else a device that every context can see."""
    statement = program.statement_of(node)
    for outer in (statement, program.scope_of(statement), program.tree_of(statement)):
        for device in _destinations(program, outer):
            if is_ready(program, device, statement):
                return program.code(device)
    options = [
        [a.code for a in anchors_in(scope) if a.source in _CHOSEN and away_from_host(a.place)]
        for scope in program.trace.scopes.get(statement, [])
    ]
    everywhere = [code for code in options[0] if all(code in o for o in options)] if options else []
    everywhere = [
        code for code in everywhere if not is_index(program, ast.parse(code, mode="eval").body)
    ]
    return min(everywhere, key=lambda code: ("dev" not in code.lower(), "." in code), default=None)


@remembered
def _destinations(program: Program, root: ast.AST) -> list[ast.expr]:
    """The arguments of `.to(device)`, but not of `.to(x.device)`: `x` may be anywhere."""
    devices = (device for node in in_order(root) if (device := moved_to(node)))
    return [
        device
        for device in devices
        if is_device(program, device)
        and not is_index(program, device)
        and Tensor not in map(type, program.values(getattr(device, "value", device)))
    ]


def is_ready(program: Program, device: ast.expr, statement: ast.stmt) -> bool:
    """Whether a name, or an attribute of one, means the same just before a statement."""
    root = device
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name):
        return False
    scope, (owner, _) = program.scope_of(statement), variable_of(program, root)
    if owner is not scope and is_bound_in(program, scope, root.id):
        return False
    bindings: list[ast.expr] = [
        node
        for node in program.every(ast.Attribute)
        if isinstance(node.ctx, ast.Store) and node.attr == getattr(device, "attr", None)
        if program.scope_of(node) is scope
    ]
    if owner is scope and not parameter_of(program, root):
        bindings += stores(program, root)
    is_visible = program.is_within(statement, owner)
    return is_visible and all(start(binding) < start(statement) for binding in bindings)
