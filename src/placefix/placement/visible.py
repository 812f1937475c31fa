"""What a name, or a chain of attributes, holds at a point."""

from __future__ import annotations

import ast
import builtins

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.definitions import Class, Function, Import
from placefix.interpreter.objects import Instance, Model
from placefix.interpreter.values import Mapping, Other, Sequence, Unknown, Value
from placefix.semantic.scopes import bindings, lookup

_UNBOUND = Unknown(alternative=Other.UNBOUND)


def value_at(snapshot: Snapshot, path: ast.expr) -> Value | None:
    """None where nothing is known."""
    match path:
        case ast.Name(name):
            value = _variable(snapshot, name)
            return (value.resolved or value) if isinstance(value, Import) else value
        case ast.Attribute(owner, name):
            match value_at(snapshot, owner):
                case Instance() as instance:
                    return _attribute(snapshot, instance, name)
                case Class() as settings:
                    return settings.member(name)
                case Unknown(parts=parts) if parts:
                    return parts.get(f".{name}")
        case ast.Subscript(owner, ast.Constant(key)):
            if isinstance(table := value_at(snapshot, owner), Mapping) and not table.is_changed:
                return table.items.get(key)
            if isinstance(table, Sequence) and table.items is None and type(key) is int:
                return table.rest
    return None


def _variable(snapshot: Snapshot, name: str) -> Value | None:
    if name in snapshot.variables:
        return snapshot.variables[name]
    module = snapshot.context.module
    model = module.source.model
    variable = lookup(model, name, snapshot.statement)
    if not bindings(model, variable):
        return None if hasattr(builtins, name) or module.source.star_imports else _UNBOUND
    if variable.scope is model.scope_of(snapshot.statement):
        return _UNBOUND
    is_global = isinstance(variable.scope, ast.Module)
    if not is_global or isinstance(module.variables.get(name), Function):
        return None
    if isinstance(imported := module.variables.get(name), Import):
        return imported.resolved if isinstance(imported.resolved, Class | Mapping) else None
    return (
        module.variables.get(name)
        if snapshot.globals is None
        else snapshot.globals.get(name, _UNBOUND)
    )


def _attribute(snapshot: Snapshot, owner: Instance, name: str) -> Value | None:
    if name not in owner.stores:
        return owner.attributes.get(name)
    is_inherited = owner.is_generic or (owner.cls is not None and owner.cls.member(name))
    is_foreign = owner.cls is None and isinstance(owner, Model)
    return owner.value_at(name, snapshot.time) or (None if is_inherited or is_foreign else _UNBOUND)
