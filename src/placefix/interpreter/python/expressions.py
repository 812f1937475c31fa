"""Gives each expression its abstract value."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_optional
from placefix.interpreter.operations import attributes, indexing
from placefix.interpreter.operations.containers import builtin_made_by, inserted
from placefix.interpreter.operations.iteration import item_of
from placefix.interpreter.proofs import prove_bound, prove_tensor
from placefix.interpreter.python import branches, calls, comparisons, loops, operators
from placefix.interpreter.python.definitions import define_function, literal
from placefix.interpreter.python.names import assign, evaluate_indices, look_up
from placefix.interpreter.values import (
    NONE,
    TEXT,
    Certainty,
    Constant,
    Device,
    Mapping,
    Other,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

_MOST_ITEMS = 32


def evaluate(frame: Frame, node: ast.expr) -> Value:
    if type(node) is ast.Name:  # half of all expressions
        value = look_up(frame, node.id)
        if type(value) is Tensor and value.certainty is Certainty.UNLESS_UNBOUND:
            prove_tensor(value, frame.branch)
            value = value.once_read()
        elif type(value) is Device and value.alternative is Other.UNBOUND:
            prove_bound(value, frame.branch)
    elif type(node) is ast.Constant:  # and another quarter
        value = literal(node.value)
    else:
        rule = _RULES.get(type(node))
        value = rule(frame, node) if rule else Unknown()
    if frame.state.trace is not None:
        frame.state.trace.values[node].append(value)
    return value


def _formatted_text(frame: Frame, node: ast.JoinedStr) -> Value:
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            evaluate(frame, part.value)
    match node.values:
        case [ast.Constant(str(start)), *_] if start.endswith(":"):  # `f"cuda:{index}"`
            return device if isinstance(device := literal(start), Device) else TEXT
    return TEXT


def _sequence(frame: Frame, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items: list[Value] = []
    is_exact, is_list = len(node.elts) <= _MOST_ITEMS, not isinstance(node, ast.Tuple)
    for part in node.elts:
        if not isinstance(part, ast.Starred):
            value = evaluate(frame, part)
            items.append(inserted(frame, value, part) if is_list else value)
        elif (
            isinstance(spread := evaluate(frame, part.value), Sequence) and spread.items is not None
        ):
            items += spread.items
        else:
            items.append(item_of(frame, spread, part.value))
            is_exact = False
    whole = Sequence(items, is_list=is_list, builtin=builtin_made_by(node))
    return whole if is_exact else replace(whole, items=None, rest=element_of(whole))


def _dict(frame: Frame, node: ast.Dict) -> Value:
    mapping = Mapping({}, builtin="dict")
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = evaluate(frame, key_node) if key_node else None
        value = evaluate(frame, value_node)
        if isinstance(key, Constant) and len(mapping.items) < _MOST_ITEMS:
            mapping.items[key.value] = value
        elif key is None and isinstance(value, Mapping):
            mapping.items |= value.items
            mapping.rest = join_optional(mapping.rest, value.rest)
        else:
            mapping.rest = join_optional(mapping.rest, value if key else Unknown())
    return mapping


def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    return indexing.read(frame, node, evaluate(frame, node.value), evaluate_indices(frame, node))


def _named(frame: Frame, node: ast.NamedExpr) -> Value:
    value = evaluate(frame, node.value)
    assign(frame, node.target, value, node.value)
    return value


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(frame, node.value) if node.value else NONE
    if isinstance(node, ast.YieldFrom):
        value = item_of(frame, value, node.value)
    frame.exits.yielded = join_optional(frame.exits.yielded, value)
    return Unknown()


_RULES: dict[type[ast.expr], Callable[[Frame, Any], Value]] = {
    ast.Attribute: lambda frame, node: attributes.read(frame, evaluate(frame, node.value), node),
    ast.Await: lambda frame, node: evaluate(frame, node.value),
    ast.JoinedStr: _formatted_text,
    ast.Dict: _dict,
    ast.NamedExpr: _named,
    ast.Subscript: _subscript,
    ast.Lambda: define_function,
    ast.Call: calls.evaluate_call,
    ast.BinOp: operators.binary,
    ast.UnaryOp: operators.unary,
    ast.Compare: comparisons.compare,
    ast.BoolOp: branches.evaluate_boolean,
    ast.IfExp: branches.evaluate_if,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), loops.evaluate_comprehension
    ),
}
