"""Lists and dicts, and their methods."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves, origins_in
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join, join_all, join_optional, widened
from placefix.interpreter.library import iteration, unknown
from placefix.interpreter.places import is_chosen
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SHAPE,
    SLICE,
    TEXT,
    Constant,
    Entry,
    IterableWrapper,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi.names import names

_ARRAY_TO_NUMBER = names("item sum mean max min std argmax argmin")
_MOST_KEPT_APART = 6


def entered(frame: Frame, value: Value, node: ast.expr | None) -> Value:
    """Note where a device tensor goes into a container, in case the whole is read on the host."""
    if type(value) is not Tensor or node is None or not is_chosen(value.place):
        return value
    stored, is_certain = value.at(value.place), value.certain or node is frame.last_tensor_update
    rank = value.rank
    kept = value.entries if type(frame.statement) is ast.AugAssign else ()
    if type(frame.statement) is not ast.AugAssign or node is frame.last_tensor_update:
        kept += (Entry(node, frame.snapshot(), rank, value.has_graph, is_certain),)
    stored.entries = kept
    return stored


def append(sequence: Sequence, value: Value) -> None:
    earlier = sequence.appended or (*(sequence.items or ()), *filter(None, [sequence.rest]))
    sequence.appended = (*earlier, value) if len(earlier) < _MOST_KEPT_APART else ()
    sequence.items, sequence.rest = None, join_optional(element_of(sequence), value)


def extend(frame: Frame, sequence: Sequence, source: Value, node: ast.expr) -> None:
    if type(source) is Sequence and element_of(source) is None:
        return
    item = iteration.item_of(frame, source, node)
    if type(source) is Tensor and type(item) is Tensor:
        item = entered(frame, item, node)
        for entry in getattr(item, "entries", ()):
            entry.rank = source.rank
    append(sequence, item)


def put(frame: Frame, owner: Value, key: Value, value: Value, source: ast.expr | None) -> None:
    value = entered(frame, value, source)
    # `batch[key] = batch[key].to(device)` in a loop leaves nothing behind on the host.
    is_a_move = type(key) is not Constant and is_chosen(getattr(value, "place", ()))
    is_a_move = is_a_move and any(use.moved for o in origins_in(owner) for use in o.downstream())
    for origin in origins_in(owner) if is_a_move else ():
        origin.moved = True
    is_converted = (
        type(key) is not Constant
        and (key is SLICE or not any(isinstance(leaf, Placed) for leaf in leaves(value)))
        and any(type(leaf) is Tensor for leaf in leaves(owner))
    )
    if (is_a_move and frame.is_selective) or is_converted:
        _forget_items(owner)
    elif type(owner) is Sequence:
        index = key.value if type(key) is Constant else None
        if owner.items and type(index) is int and -len(owner.items) <= index < len(owner.items):
            owner.items = list(owner.items)
            owner.items[index] = join(owner.items[index], value) if frame.block else value
        elif owner.items and is_a_move:
            owner.items = [join(old, value) for old in owner.items]
        else:
            append(owner, value)
    elif type(owner) is Mapping and type(key) is Constant:
        old = owner.items.get(key.value)
        owner.items[key.value] = join(old, value) if old and frame.block else value
    elif type(owner) is Mapping:
        owner.items = {name: join(old, value) for name, old in owner.items.items()}
        owner.rest = join_optional(owner.rest, value)


def _forget_items(owner: Value) -> None:
    """Some items were replaced, and there is no telling which."""
    unknown.lose_sight_of(owner)
    if type(owner) is Sequence:
        owner.items, owner.rest, owner.appended = None, Unknown(), ()
    elif type(owner) is Mapping:
        owner.items, owner.rest = {}, Unknown()


def to_list(frame: Frame, source: Value, node: ast.expr) -> Sequence:
    if type(source) is Sequence:
        return Sequence(source.items and list(source.items), source.rest, is_list=True)
    return Sequence(None, iteration.item_of(frame, source, node), is_list=True)


def call_method(frame: Frame, receiver: Value, name: str, arguments: Arguments) -> Value:
    if type(receiver) is Sequence:
        return _sequence_method(frame, receiver, name, arguments)
    if type(receiver) is Mapping:
        return _mapping_method(frame, receiver, name, arguments)
    if type(receiver) is IterableWrapper:
        return unknown.call_on_stream(frame, receiver, name, arguments)
    if receiver is ARRAY:
        if name == "tolist":
            return Sequence(None, Unknown(), is_list=True)
        return NUMBER if name in _ARRAY_TO_NUMBER and not any(arguments) else ARRAY
    if widened(receiver) is TEXT:
        return TEXT if name in ("format", "join", "lower", "upper", "strip") else Unknown()
    return NUMBER if receiver is SHAPE else unknown.call(frame, Unknown(), arguments)


def _sequence_method(frame: Frame, receiver: Sequence, name: str, arguments: Arguments) -> Value:
    last, node = arguments.positional[-1] if arguments.positional else (NONE, None)
    if name in ("append", "add", "insert", "appendleft"):
        append(receiver, entered(frame, last, node))
    elif name == "extend":
        extend(frame, receiver, last, node or arguments.node)
    elif name in ("pop", "popleft", "sort", "reverse", "remove", "clear"):
        receiver.items, receiver.rest = None, element_of(receiver)
        return receiver.rest or Unknown()
    elif name == "copy":
        return to_list(frame, receiver, arguments.node)
    else:
        return Unknown()
    return NONE


def _mapping_method(frame: Frame, receiver: Mapping, name: str, arguments: Arguments) -> Value:
    first = arguments.get(0)
    if name in ("items", "values", "keys"):
        pairs = [(Constant(key), value) for key, value in receiver.items.items()]
        if receiver.rest is not None:
            pairs.append((Constant(""), receiver.rest))
        views: list[Value] = [
            value if name == "values" else key if name == "keys" else Sequence([key, value])
            for key, value in pairs
        ]
        return Sequence(views) if receiver.rest is None else Sequence(None, _any_key(views))
    if name in ("get", "pop", "setdefault"):
        known = receiver.items.get(first.value) if type(first) is Constant else element_of(receiver)
        default = arguments.get(1) or NONE
        if name == "setdefault" and first is not None and known is None:
            put(frame, receiver, first, default, None)
        if known is not None and type(first) is Constant:
            return receiver.items.pop(first.value) if name == "pop" and not frame.block else known
        if known is None and receiver.rest is None:
            return default
        return join(
            known or (receiver.rest and Unknown(getattr(receiver.rest, "place", ()))) or NONE,
            default,
        )
    if name == "update":
        receiver.items |= {key: value for key, (value, _) in arguments.keywords.items()}
        if type(first) is Mapping:
            receiver.items |= first.items
        if first is not None and (type(first) is not Mapping or first.rest is not None):
            receiver.rest = join_optional(receiver.rest, getattr(first, "rest", None) or Unknown())
        return NONE
    return Mapping(dict(receiver.items), receiver.rest) if name == "copy" else Unknown()


def _any_key(views: list[Value]) -> Value | None:
    joined = join_all(views)
    if type(joined) is Sequence and joined.items:
        return Sequence([TEXT, joined.items[-1]])
    return joined and (TEXT if type(joined) is Constant else joined)
