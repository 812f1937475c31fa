"""Gives each expression its abstract value."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from typing import Any

from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_optional
from placefix.interpreter.library import containers, indexing, iteration, operators
from placefix.interpreter.modules import external, resolve
from placefix.interpreter.places import Accelerator
from placefix.interpreter.python import assignments, attributes, branches, calls, loops, statements
from placefix.interpreter.values import (
    FALSE,
    NONE,
    TEXT,
    TRUE,
    Choice,
    Constant,
    Device,
    Import,
    Mapping,
    Sequence,
    Unknown,
    Value,
)
from placefix.torchapi.ecosystem import ACCELERATOR_NAME

_BUILTINS = frozenset(dir(builtins))
_LONGEST_DEVICE_NAME = len("cuda:127")
_MOST_ITEMS = 32


def evaluate(frame: Frame, node: ast.expr) -> Value:
    value = _RULES.get(type(node), _unknown)(frame, node)
    if frame.run.trace is not None:
        frame.run.trace.values[node].append(value)
    return value


def look_up(frame: Frame, name: str) -> Value:
    value = frame.variables.get(name)
    if value is None:
        outer = frame.function.closure if frame.function else None
        while outer is not None and (value := outer.variables.get(name)) is None:
            outer = outer.function.closure if outer.function else None
        value = value or frame.module.lookup(name)
        if value is None:
            return external(f"builtins.{name}") if name in _BUILTINS else Unknown()
    if type(value) is Import:
        return value.resolved or resolve(value)
    if type(value) is Choice and type(value.options[0]) is Import:
        return resolve(value.options[0])
    return value


def _unknown(_frame: Frame, _node: ast.expr) -> Value:
    return Unknown()


def _constant(_frame: Frame, node: ast.Constant) -> Value:
    value = node.value
    if value is None:
        return NONE
    if type(value) is str and len(value) <= _LONGEST_DEVICE_NAME:
        if named := ACCELERATOR_NAME.fullmatch(value):
            return Device((Accelerator(named[1]),), is_text=True)
    elif type(value) is bool:
        return TRUE if value else FALSE
    return Constant(value)


def _formatted_text(frame: Frame, node: ast.JoinedStr) -> Value:
    for part in node.values:
        if type(part) is ast.FormattedValue:
            evaluate(frame, part.value)
    start = getattr(node.values[0], "value", None) if node.values else None
    if type(start) is str and start.endswith(":") and (named := ACCELERATOR_NAME.fullmatch(start)):
        return Device((Accelerator(named[1]),), is_text=True)
    return TEXT


def _sequence(frame: Frame, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items: list[Value] = []
    is_exact, is_list = len(node.elts) <= _MOST_ITEMS, type(node) is not ast.Tuple
    for part in node.elts:
        if type(part) is not ast.Starred:
            value = evaluate(frame, part)
            items.append(containers.entered(frame, value, part) if is_list else value)
            continue
        spread = evaluate(frame, part.value)
        if type(spread) is Sequence and spread.items is not None:
            items += spread.items
        else:
            items.append(iteration.item_of(frame, spread, part.value))
            is_exact = False
    whole = Sequence(items, is_list=is_list)
    return whole if is_exact else Sequence(None, element_of(whole), is_list)


def _dict(frame: Frame, node: ast.Dict) -> Value:
    mapping = Mapping({})
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = evaluate(frame, key_node) if key_node else None
        value = evaluate(frame, value_node)
        if type(key) is Constant and len(mapping.items) < _MOST_ITEMS:
            mapping.items[key.value] = value
        elif key is None and type(value) is Mapping:
            mapping.items |= value.items
            mapping.rest = join_optional(mapping.rest, value.rest)
        else:
            mapping.rest = join_optional(mapping.rest, value if key else Unknown())
    return mapping


def _named(frame: Frame, node: ast.NamedExpr) -> Value:
    value = evaluate(frame, node.value)
    assignments.assign(frame, node.target, value, node.value)
    return value


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(frame, node.value) if node.value else NONE
    if type(node) is ast.YieldFrom:
        value = iteration.item_of(frame, value, node.value)
    frame.yielded = join_optional(frame.yielded, value)
    return Unknown()


_RULES: dict[type[ast.expr], Callable[[Frame, Any], Value]] = {
    ast.Name: lambda frame, node: look_up(frame, node.id),
    ast.Constant: _constant,
    ast.JoinedStr: _formatted_text,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dict,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda frame, node: evaluate(frame, node.value),
    ast.Lambda: lambda frame, node: statements.define_function(frame, node),
    ast.Attribute: lambda frame, node: attributes.read(frame, evaluate(frame, node.value), node),
    ast.Subscript: lambda frame, node: indexing.read(frame, node),
    ast.Call: lambda frame, node: calls.evaluate_call(frame, node),
    ast.BinOp: lambda frame, node: operators.binary(frame, node),
    ast.UnaryOp: lambda frame, node: operators.unary(frame, node),
    ast.Compare: lambda frame, node: operators.compare(frame, node),
    ast.BoolOp: lambda frame, node: branches.evaluate_boolean(frame, node),
    ast.IfExp: lambda frame, node: branches.evaluate_if(frame, node),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp),
        lambda frame, node: loops.evaluate_comprehension(frame, node),
    ),
}
