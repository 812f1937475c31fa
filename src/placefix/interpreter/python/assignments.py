"""Binds values to names, attributes and items."""

from __future__ import annotations

import ast

from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join
from placefix.interpreter.library import indexing, iteration, loaders, parts
from placefix.interpreter.python import attributes, expressions
from placefix.interpreter.values import Sequence, Unknown, Value


def assign(
    frame: Frame, target: ast.expr, value: Value, source: ast.expr | None, is_update: bool = False
) -> None:
    """`source` is the expression that gave `value`, or with `is_update` what was added to it."""
    if type(target) is ast.Name:
        if source is None:
            value = loaders.as_part(frame, value, target, target.id)
        _bind(frame, target.id, value)
    elif type(target) is ast.Tuple or type(target) is ast.List:
        _unpack(frame, target.elts, value, source)
    elif type(target) is ast.Attribute:
        owner = expressions.evaluate(frame, target.value)
        attributes.store(frame, owner, target, value, None if is_update else source)
    elif type(target) is ast.Subscript:
        indexing.store(frame, target, value, source)
    if frame.run.trace is not None:
        frame.run.trace.values[target].append(value)


def _bind(frame: Frame, name: str, value: Value) -> None:
    if name in frame.outer_names:
        owner = frame.function.closure if frame.function else None
        while owner is not None and name not in owner.variables:
            owner = owner.function.closure if owner.function else None
        variables = (owner or frame.module).variables
        old = variables.get(name)
        is_certain = old is None or (frame.run.entry is None and not frame.block)
        variables[name] = value if is_certain or old is None else join(old, value)
    frame.variables[name] = value


def _unpack(frame: Frame, targets: list[ast.expr], value: Value, source: ast.expr | None) -> None:
    items = value.items if type(value) is Sequence else None
    has_star = any(type(target) is ast.Starred for target in targets)
    sources = source.elts if type(source) is ast.Tuple and not has_star else []
    is_exact = items is not None and len(items) == len(targets) and not has_star
    for index, target in enumerate(targets):
        if items is not None and is_exact:
            item = items[index]
        elif type(value) is Unknown:
            item = parts.part_of(frame, value, f"<{index}>", is_item=True)
        elif items and index == 0 and type(target) is not ast.Starred:
            item = items[0]
        else:
            item = iteration.item_of(frame, value, source or target)
        if type(target) is ast.Starred:
            assign(frame, target.value, Sequence(None, item, is_list=True), None)
        else:
            assign(frame, target, item, sources[index] if len(sources) == len(targets) else None)
