"""Python's builtin functions."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_optional, widened
from placefix.interpreter.library import containers, iteration, meetings, records, unknown
from placefix.interpreter.modules import external
from placefix.interpreter.places import is_chosen
from placefix.interpreter.python import attributes, calls
from placefix.interpreter.values import (
    ARRAY,
    FALSE,
    NONE,
    NUMBER,
    SHAPE,
    TEXT,
    TRUE,
    External,
    Instance,
    IterableWrapper,
    Loader,
    Mapping,
    Sequence,
    Super,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi.names import names

_NUMERIC = names("len int float round bool isinstance issubclass hasattr callable any all hash ord")
_TEXTUAL = names("str repr format print")
_OF_EVERY_TENSOR = names("to cpu cuda item detach numpy tolist shape device")
_LAZY = names("enumerate zip iter reversed")
_TENSOR_TYPES, _MODULE_TYPES, _ARRAY_TYPES = names("Tensor"), names("Module"), names("ndarray")
_SEQUENCE_TYPES, _MAPPING_TYPES = names("list tuple"), names("dict Mapping")
_KNOWN_TYPES = names("Tensor Module ndarray list tuple dict Mapping str bytes int float bool")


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
        return Super(frame.receiver, owner) if frame.receiver and owner else Unknown()
    if name == "dict":
        base = first if type(first) is Mapping else Mapping({}, first and Unknown())
        given: dict[object, Value] = {key: value for key, (value, _) in arguments.keywords.items()}
        return Mapping({**base.items, **given}, Unknown() if arguments.spread else base.rest)
    if name == "zip" and arguments.spread:
        return records.transpose(arguments)
    if first is None:
        return (
            Sequence([], is_list=True)
            if name in ("list", "set") and not arguments.spread
            else Unknown()
        )
    if name in _LAZY and type(node) is ast.Call:
        sources = arguments.positional if name == "zip" else arguments.positional[:1]
        return (
            Unknown()
            if arguments.spread
            else IterableWrapper(f"builtins.{name}", node, [v for v, _ in sources])
        )
    if name in ("list", "tuple", "sorted", "set"):
        result = containers.to_list(frame, first, node)
        return result if name in ("list", "tuple") else Sequence(None, element_of(result), True)
    if name == "next":
        return iteration.item_of(frame, first, arguments.positional[0][1] or node)
    if name == "map" and len(arguments.positional) == 2:
        return _map(frame, first, arguments)
    if name in ("sum", "min", "max", "abs"):
        return _aggregate(frame, name, arguments)
    if name == "vars" and type(first) is Instance:
        unknown.forget_host_attributes(first)
        return Unknown()
    if name in ("getattr", "setattr") and type(first) is Instance:
        return _reflect(frame, name, first, arguments)
    return (
        Unknown()
        if name in ("getattr", "type", "id")
        else unknown.call(frame, Unknown(), arguments)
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
    source = containers.to_list(frame, arguments.positional[1][0], arguments.node)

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
            else Unknown()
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
