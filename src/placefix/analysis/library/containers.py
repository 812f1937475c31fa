"""Lists, dicts and the builtins that work on them."""

from __future__ import annotations

import ast

from placefix.analysis.arguments import Arguments, indirect
from placefix.analysis.contents import leaves, origins_in
from placefix.analysis.frames import Frame
from placefix.analysis.joins import element_of, join, join_all, join_optional, widened
from placefix.analysis.library import iteration, meetings, records, unknown
from placefix.analysis.modules import external
from placefix.analysis.places import is_chosen
from placefix.analysis.python import attributes, calls
from placefix.analysis.values import (
    ARRAY,
    FALSE,
    NONE,
    NUMBER,
    SHAPE,
    TEXT,
    TRUE,
    Constant,
    Entry,
    External,
    Instance,
    Loader,
    Mapping,
    Opaque,
    Placed,
    Sequence,
    Stream,
    Super,
    Tensor,
    Value,
)
from placefix.torchapi.names import names

_NUMERIC = names("len int float round bool isinstance issubclass hasattr callable any all hash ord")
_TEXTUAL = names("str repr format print")
_OF_EVERY_TENSOR = names("to cpu cuda item detach numpy tolist shape device")
_LAZY = names("enumerate zip iter reversed")
_ARRAY_TO_NUMBER = names("item sum mean max min std argmax argmin")
_TENSOR_TYPES, _MODULE_TYPES, _ARRAY_TYPES = names("Tensor"), names("Module"), names("ndarray")
_SEQUENCE_TYPES, _MAPPING_TYPES = names("list tuple"), names("dict Mapping")
_KNOWN_TYPES = names("Tensor Module ndarray list tuple dict Mapping str bytes int float bool")
_MOST_KEPT_APART = 6


def entered(frame: Frame, value: Value, node: ast.expr | None) -> Value:
    """Note where a device tensor goes into a container, in case the whole is read on the host."""
    if type(value) is not Tensor or node is None or not is_chosen(value.place):
        return value
    stored, is_certain = value.at(value.place), value.certain or node is frame.last_tensor_update
    rank = value.rank
    kept = value.entries if type(frame.statement) is ast.AugAssign else ()
    if type(frame.statement) is not ast.AugAssign or node is frame.last_tensor_update:
        kept += (Entry(node, frame.scope(), rank, value.has_graph, is_certain),)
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
        and not isinstance(value, Placed)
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
        owner.items, owner.rest, owner.appended = None, Opaque(), ()
    elif type(owner) is Mapping:
        owner.items, owner.rest = {}, Opaque()


def to_list(frame: Frame, source: Value, node: ast.expr) -> Sequence:
    if type(source) is Sequence:
        return Sequence(source.items and list(source.items), source.rest, is_list=True)
    return Sequence(None, iteration.item_of(frame, source, node), is_list=True)


def call_method(frame: Frame, receiver: Value, name: str, arguments: Arguments) -> Value:
    if type(receiver) is Sequence:
        return _sequence_method(frame, receiver, name, arguments)
    if type(receiver) is Mapping:
        return _mapping_method(frame, receiver, name, arguments)
    if type(receiver) is Stream:
        return unknown.call_on_stream(frame, receiver, name, arguments)
    if receiver is ARRAY:
        if name == "tolist":
            return Sequence(None, Opaque(), is_list=True)
        return NUMBER if name in _ARRAY_TO_NUMBER and not any(arguments) else ARRAY
    if widened(receiver) is TEXT:
        return TEXT if name in ("format", "join", "lower", "upper", "strip") else Opaque()
    return NUMBER if receiver is SHAPE else unknown.call(frame, Opaque(), arguments)


def _sequence_method(frame: Frame, receiver: Sequence, name: str, arguments: Arguments) -> Value:
    last, node = arguments.positional[-1] if arguments.positional else (NONE, None)
    if name in ("append", "add", "insert", "appendleft"):
        append(receiver, entered(frame, last, node))
    elif name == "extend":
        extend(frame, receiver, last, node or arguments.node)
    elif name in ("pop", "popleft", "sort", "reverse", "remove", "clear"):
        receiver.items, receiver.rest = None, element_of(receiver)
        return receiver.rest or Opaque()
    elif name == "copy":
        return to_list(frame, receiver, arguments.node)
    else:
        return Opaque()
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
            known or (receiver.rest and Opaque(getattr(receiver.rest, "place", ()))) or NONE,
            default,
        )
    if name == "update":
        receiver.items |= {key: value for key, (value, _) in arguments.keywords.items()}
        if type(first) is Mapping:
            receiver.items |= first.items
        if first is not None and (type(first) is not Mapping or first.rest is not None):
            receiver.rest = join_optional(receiver.rest, getattr(first, "rest", None) or Opaque())
        return NONE
    return Mapping(dict(receiver.items), receiver.rest) if name == "copy" else Opaque()


def _any_key(views: list[Value]) -> Value | None:
    joined = join_all(views)
    if type(joined) is Sequence and joined.items:
        return Sequence([TEXT, joined.items[-1]])
    return joined and (TEXT if type(joined) is Constant else joined)


def call_builtin(frame: Frame, name: str, arguments: Arguments) -> Value:
    first, node = arguments.get(0), arguments.node
    if name == "isinstance" and first is not None:
        return _is_instance(first, arguments.get(1) or NONE)
    if name == "hasattr" and getattr(arguments.get(1), "value", None) in _OF_EVERY_TENSOR:
        return TRUE if type(first) is Tensor and first.certain else NUMBER
    if name == "type" and type(first) in (Sequence, Mapping):
        return external("builtins.list" if type(first) is Sequence else "builtins.dict")
    if name in _NUMERIC:
        return NUMBER
    if name in _TEXTUAL:
        return TEXT
    if name == "range":
        return Sequence(None, NUMBER)
    if name == "super":
        owner = frame.function.owner if frame.function else None
        return Super(frame.receiver, owner) if frame.receiver and owner else Opaque()
    if name == "dict":
        base = first if type(first) is Mapping else Mapping({}, first and Opaque())
        given: dict[object, Value] = {key: value for key, (value, _) in arguments.keywords.items()}
        return Mapping({**base.items, **given}, Opaque() if arguments.spread else base.rest)
    if name == "zip" and arguments.spread:
        return records.transpose(arguments)
    if first is None:
        return (
            Sequence([], is_list=True)
            if name in ("list", "set") and not arguments.spread
            else Opaque()
        )
    if name in _LAZY and type(node) is ast.Call:
        sources = arguments.positional if name == "zip" else arguments.positional[:1]
        return (
            Opaque()
            if arguments.spread
            else Stream(f"builtins.{name}", node, [v for v, _ in sources])
        )
    if name in ("list", "tuple", "sorted", "set"):
        result = to_list(frame, first, node)
        return result if name in ("list", "tuple") else Sequence(None, element_of(result), True)
    if name == "next":
        return iteration.item_of(frame, first, arguments.positional[0][1] or node)
    if name == "map" and len(arguments.positional) == 2:
        return _map(frame, first, arguments)
    if name in ("sum", "min", "max", "abs"):
        return _aggregate(frame, name, arguments)
    if name == "vars" and type(first) is Instance:
        unknown.forget_host_attributes(first)
        return Opaque()
    if name in ("getattr", "setattr") and type(first) is Instance:
        return _reflect(frame, name, first, arguments)
    return (
        Opaque() if name in ("getattr", "type", "id") else unknown.call(frame, Opaque(), arguments)
    )


def _is_instance(value: Value, kind: Value) -> Value:
    if type(value) is Loader:
        value.escapes = True  # a wrapper around it would fail the test
    asked = {
        leaf.name.rpartition(".")[2] if type(leaf) is External else "" for leaf in leaves(kind)
    }
    if type(value) is Tensor and value.certain:
        own = _TENSOR_TYPES
    elif type(value) is Instance and value.is_module:
        own = _MODULE_TYPES
    elif value is ARRAY:
        own = _ARRAY_TYPES
    elif type(value) in (Sequence, Mapping):
        own = _SEQUENCE_TYPES if type(value) is Sequence else _MAPPING_TYPES
    else:
        return NUMBER
    if asked <= _KNOWN_TYPES - own:
        return FALSE
    is_sure = own <= asked or (own is _MAPPING_TYPES and not own.isdisjoint(asked))
    return TRUE if is_sure else NUMBER


def _map(frame: Frame, function: Value, arguments: Arguments) -> Sequence:
    source = to_list(frame, arguments.positional[1][0], arguments.node)

    def apply(item: Value) -> Value:
        return calls.call(frame, function, indirect(arguments.node, item))

    return Sequence(
        source.items and list(map(apply, source.items)), source.rest and apply(source.rest)
    )


def _aggregate(frame: Frame, name: str, arguments: Arguments) -> Value:
    values = [leaf for value, _ in arguments.positional for leaf in leaves(value)]
    tensors = [value for value in values if type(value) is Tensor]
    if not tensors or "key" in arguments.keywords:
        is_numeric = all(widened(value) is NUMBER or value is SHAPE for value in values)
        return (
            NUMBER
            if is_numeric or (name in ("min", "max") and NUMBER in map(widened, values))
            else Opaque()
        )
    result = meetings.combine(frame, arguments.node, [(t.without_entries(), None) for t in tensors])
    result.certain = name == "abs" and tensors[0].certain
    if name != "abs" and type(arguments.get(0)) is Tensor:
        result.rank = None
    return result


def _reflect(frame: Frame, name: str, owner: Instance, arguments: Arguments) -> Value:
    key, value = getattr(arguments.get(1), "value", None), arguments.get(2)
    attribute = ast.Attribute(ast.Name(""), key if type(key) is str else f"<{id(arguments.node)}>")
    if name == "setattr":
        if type(key) is not str and is_chosen(getattr(value, "place", ())):
            unknown.forget_host_attributes(owner)
        attributes.store(frame, owner, attribute, value or FALSE, None)
        return NONE
    found = attributes.read_from_instance(frame, owner, attribute.attr, arguments.node)
    if type(key) is not str and not owner.is_module:  # any of its modules may be moved this way
        unknown.lose_sight_of(
            Sequence([v for v in owner.attributes.values() if type(v) is Instance])
        )
    if found is None or type(key) is not str:
        return attributes.unknown_attribute(owner)
    return join_optional(found, value) or found
