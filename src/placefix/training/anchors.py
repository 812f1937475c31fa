"""Naming the device that a program trains on, at some point in its code."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from placefix.interpreter.values import Tensor
from placefix.placement.anchors import common_devices
from placefix.semantic.caching import remembered
from placefix.semantic.conditions import runs_only_as_main
from placefix.semantic.nodes import attribute_name, in_order, root_of, start
from placefix.semantic.scopes import is_bound_in, parameter_of, stores, variable_of
from placefix.semantic.search import reachable
from placefix.training.devices import is_device, moved_to
from placefix.training.indices import is_index, is_index_at
from placefix.training.program import Program
from placefix.training.variables import is_imported


def device_at(program: Program, node: ast.AST) -> str | None:
    """What the nearest code moves things to, or else a device that every context can see."""
    statement = program.statement_of(node)
    for outer in (statement, program.scope_of(statement), program.tree_of(statement)):
        for device in _destinations(program, outer):
            if is_ready(program, device, statement):
                return program.code(device)
    for anchor in common_devices(program.trace.snapshots.get(statement, ())):
        needed = anchor.variables if anchor.is_fixed else ()
        is_set = all(_is_set_in_time(program, name, statement) for name in needed)
        if is_set and not is_index_at(program, anchor.code, statement):
            return anchor.code
    return None


@remembered
def _destinations(program: Program, root: ast.AST) -> list[ast.expr]:
    """The arguments of `.to(device)`, but not of `.to(x.device)`: `x` may be anywhere."""
    devices = (device for node in in_order(root) if (device := moved_to(node)))
    return [
        device
        for device in devices
        if is_device(program, device)
        and not is_index(program, device)
        and not _is_of_a_tensor(program, device)
    ]


def _is_of_a_tensor(program: Program, device: ast.expr) -> bool:
    owner = device.value if isinstance(device, ast.Attribute) else device
    return Tensor in map(type, program.values(owner))


def is_ready(program: Program, device: ast.expr, statement: ast.stmt) -> bool:
    """Whether a name, or an attribute of one, means the same just before a statement."""
    root = root_of(device)
    if not isinstance(root, ast.Name):
        return False
    scope, (owner, _) = program.scope_of(statement), variable_of(program, root)
    if owner is not scope and is_bound_in(program, scope, root.id):
        return False
    bindings: list[ast.expr] = [
        node
        for node in program.attributes(attribute_name(device))
        if isinstance(node.ctx, ast.Store) and program.scope_of(node) is scope
    ]
    if owner is scope and not parameter_of(program, root):
        bindings += stores(program, root)
    is_visible = program.is_within(statement, owner)
    if is_visible and isinstance(owner, ast.Module) and program.scope_of(device) is not scope:
        is_visible = _is_set_in_time(program, root.id, statement)
    return is_visible and all(start(binding) < start(statement) for binding in bindings)


def _is_set_in_time(program: Program, name: str, statement: ast.stmt) -> bool:
    """Whether a global exists whenever a function or a class body gets to this statement."""
    tree = program.tree_of(statement)
    named = (n for n in program.names(tree, name) if variable_of(program, n)[0] is tree)
    first = next((node for node in named if isinstance(node.ctx, ast.Store)), None)
    if first is None:
        return True  # imported
    is_for_main = runs_only_as_main(program, first)
    if program.scope_of(first) is not tree or (is_for_main and is_imported(program, first)):
        return False

    def runners(node: ast.AST) -> Sequence[ast.AST]:
        scope = program.scope_of(node)
        return [scope] if isinstance(scope, ast.ClassDef) else program.callers(scope)

    roots: list[ast.AST] = [statement]
    at_top = (n for n in reachable(roots, runners) if program.scope_of(n) is tree)
    return all(start(program.statement_of(n)) > start(program.statement_of(first)) for n in at_top)
