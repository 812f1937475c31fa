"""Where a gradient scaler is passed, kept and saved."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import constant, is_store, method_of
from placefix.semantic.scopes import mentions, variable_of
from placefix.training.precision import scaler_calls
from placefix.training.program import Program
from placefix.training.variables import has_known_callers, is_imported, receiving


@dataclass
class Carriers:
    """All that exists only to hold a scaler or to pass it on."""

    assignments: list[ast.stmt] = field(default_factory=list)
    parameters: list[ast.arg] = field(default_factory=list)


@dataclass(frozen=True)
class SavedState:
    """The entry of a checkpoint that holds `scaler.state_dict()`."""

    holder: ast.Dict | ast.keyword | ast.Assign
    value: ast.expr
    key: object


def saved_state(program: Program, call: ast.Call) -> SavedState | None:
    parent = program.parent[call]
    value = parent if isinstance(parent, ast.IfExp) else call
    match holder := program.parent[value]:
        case ast.Dict(keys, values) if value in values:
            return SavedState(holder, value, constant(keys[values.index(value)]))
        case ast.keyword(name) if program.called(program.parent[holder]) == "builtins.dict":
            return SavedState(holder, value, name)
        case ast.Assign([ast.Subscript(_, key)]):
            return SavedState(holder, value, constant(key))
    return None


@remembered
def is_state_private(program: Program) -> bool:
    """Whether nothing but a scaler reads the entries that scalers' states are saved under."""
    calls = [call for call, _ in scaler_calls(program)]
    saves = [saved_state(program, call) for call in calls if method_of(call) == "state_dict"]
    keys = {save.key if save else None for save in saves}
    restores = [call for call in calls if method_of(call) == "load_state_dict"]
    return None not in keys and all(
        any(program.is_within(node, restore) for restore in restores)
        for node in program.every(ast.Subscript)
        if not is_store(node) and constant(node.slice) in keys
    )


def carriers(program: Program, scaler: ast.Call) -> Carriers | None:
    """What carries a newly made scaler; None if anything else uses it."""
    parent = program.parent[scaler]
    found = Carriers()
    queue: list[ast.expr] = [parent if isinstance(parent, ast.IfExp) else scaler]
    for value in queue:
        target, parameters = assigned_to(program, value), receiving(program, value)
        holder: ast.expr | ast.arg
        if target and isinstance(assignment := program.parent[target], ast.stmt):
            found.assignments.append(assignment)
            holder = target
        elif len(parameters) == 1 and _is_removable(program, parameters[0]):
            found.parameters.append(holder := parameters[0])
        else:
            return None
        if (uses := _uses(program, holder)) is None:
            return None
        queue += (use for use in uses if use not in queue)
    return found


def _uses(program: Program, holder: ast.expr | ast.arg) -> list[ast.expr] | None:
    """The reads and deletions of a variable or an attribute; None if some may be out of sight."""
    if isinstance(holder, ast.Attribute):
        return [node for node in program.attributes(holder.attr) if not is_store(node)]
    if not isinstance(holder, ast.Name | ast.arg):
        return None
    is_global = isinstance(variable_of(program, holder).scope, ast.Module)
    if is_global and isinstance(holder, ast.Name) and is_imported(program, holder):
        return None
    return [node for node in mentions(program, holder) if not is_store(node)]


def _is_removable(program: Program, parameter: ast.arg) -> bool:
    function = program.scope_of(parameter)
    given = (node for call in program.callers(function) for node in call.args)
    is_known = isinstance(function, FunctionNode) and has_known_callers(program, function)
    return is_known and ast.Starred not in map(type, given)
