"""Looks through containers at the values inside."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from placefix.interpreter.places import Origin, origins_of
from placefix.interpreter.values import (
    Choice,
    IterableWrapper,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Value,
)

_DEEPEST = 4


def leaves(value: Value, depth: int = 0) -> Iterator[Value]:
    if type(value) is Sequence or type(value) is Mapping:
        inner = value.members()
    elif type(value) is Choice:
        inner = list(value.options)
    elif type(value) is IterableWrapper:
        inner = value.sources
    else:
        yield value
        return
    if depth < _DEEPEST:
        for item in inner:
            yield from leaves(item, depth + 1)


def origins_in(value: Value) -> Iterator[Origin]:
    for leaf in leaves(value):
        if isinstance(leaf, Placed):
            yield from origins_of(leaf.place)


def keep_on_host(value: Value) -> None:
    for origin in origins_in(value):
        origin.needs_host = True


def note_tensor_use(value: Value) -> None:
    """The value stays a tensor, so the containers that it came from cannot hold numbers."""
    if type(value) is Tensor:
        for entry in value.entries:
            entry.used_as_tensor = True


Path = tuple[object, ...]


def map_leaves(value: Value, change: Callable[[Value, Path], Value], path: Path = ()) -> Value:
    """Apply `change` inside containers. One with nothing changed stays the same object."""
    if type(value) is not Sequence and type(value) is not Mapping:
        return change(value, path)
    if len(path) >= _DEEPEST:
        return value
    rest = value.rest and map_leaves(value.rest, change, (*path, None))
    if type(value) is Mapping:
        named = {key: map_leaves(item, change, (*path, key)) for key, item in value.items.items()}
        return value if named == value.items and rest is value.rest else Mapping(named, rest)
    assert type(value) is Sequence
    items = value.items and [
        map_leaves(item, change, (*path, index)) for index, item in enumerate(value.items)
    ]
    if items == value.items and rest is value.rest:
        return value
    changed = Sequence(items, rest, value.is_list)
    changed.fields = value.fields
    return changed
