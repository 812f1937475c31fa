"""Naming the device that a program trains on, at some point in its code."""

from __future__ import annotations

import ast

from placefix.analysis.training.devices import is_device, moved_to
from placefix.analysis.training.program import Program, in_order, start
from placefix.analysis.training.variables import parameter_of, stores, variable_of
from placefix.analysis.values import Class, Device, Instance, Namespace, Value


def device_at(program: Program, node: ast.AST) -> str | None:
    """What the function itself moves things to, or else a device that every context can see."""
    statement = program.statement_of(node)
    scope = program.scope_of(statement)
    for other in (*in_order(statement), *in_order(scope)):
        target = moved_to(other)
        is_chosen = target is not None and is_device(program, target)
        if target and is_chosen and program.scope_of(target) is scope:
            if is_ready(program, target, statement):
                return program.code(target)
    contexts = program.trace.scopes.get(statement, [])
    options = [list(_devices_in(context.variables)) for context in contexts]
    if not isinstance(scope, ast.Module):
        for found, context in zip(options, contexts, strict=True):
            outer = context.globals or context.frame.module.variables
            found += _devices_in({k: v for k, v in outer.items() if k not in context.variables})
    everywhere = [code for code in options[0] if all(code in o for o in options)] if options else []
    return min(everywhere, key=lambda code: ("dev" not in code.lower(), "." in code), default=None)


def is_ready(program: Program, device: ast.expr, statement: ast.stmt) -> bool:
    """Whether a name, or an attribute of one, already has its value before a statement."""
    root = device
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name):
        return False
    scope = program.scope_of(statement)
    written = (n for n in ast.walk(scope) if isinstance(getattr(n, "ctx", None), ast.Store))
    own = [
        n for n in written if isinstance(n, ast.Attribute) and ast.unparse(n) == ast.unparse(device)
    ]
    owner, _ = variable_of(program, root)
    if not program.is_within(statement, owner):
        return False
    bindings: list[ast.expr] = [*own]
    if owner is scope and not parameter_of(program, root):
        bindings += stores(program, root)
    return all(start(binding) < start(statement) for binding in bindings)


def _devices_in(variables: dict[str, Value]) -> list[str]:
    found = []
    for name, value in variables.items():
        members: dict[str, Value] = {}
        if type(value) is Device and value.certain:
            found.append(name)
        elif type(value) is Instance:
            members = value.attributes
        elif type(value) is Class:
            members = value.members
        elif type(value) is Namespace:
            members = value.module.variables
        found += (f"{name}.{k}" for k, v in members.items() if type(v) is Device and v.certain)
    return found
