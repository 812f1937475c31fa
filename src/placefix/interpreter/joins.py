"""Merges what is known along two paths."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from placefix.interpreter.frames import Branch, Variables
from placefix.interpreter.places import either, has_origins
from placefix.interpreter.proofs import settled
from placefix.interpreter.values import (
    NONE,
    NUMBER,
    SOME,
    TEXT,
    Choice,
    Class,
    Constant,
    Device,
    Distribution,
    External,
    Function,
    Import,
    Instance,
    IterableWrapper,
    Loader,
    Mapping,
    Method,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

_OBJECTS = (Instance, Function, Class, Method, Loader, IterableWrapper, External, Import, Choice)
_MOST_OPTIONS = 6
_DEEPEST = 4


def join(first: Value, second: Value, depth: int = 0) -> Value:
    if first is second:
        return first
    if depth > _DEEPEST:
        return Unknown()
    for one, other in ((first, second), (second, first)):
        if other is NONE:
            return or_missing(one, is_none=True)
    for kind in (Device, Tensor, Distribution, Unknown):
        if isinstance(first, kind):
            return _join_placed(first, second)
        if isinstance(second, kind):
            return _join_placed(second, first)
    if type(first) is Sequence and type(second) is Sequence:
        return _join_sequences(first, second, depth + 1)
    if type(first) is Mapping and type(second) is Mapping:
        items = {**second.items, **first.items}
        for key in first.items.keys() & second.items.keys():
            items[key] = join(first.items[key], second.items[key], depth + 1)
        return Mapping(items, join_optional(first.rest, second.rest, depth + 1))
    if isinstance(first, _OBJECTS) and isinstance(second, _OBJECTS):
        return _choice(first, second)
    kind_of_both = widened(first)
    return kind_of_both if kind_of_both is widened(second) else Unknown()


def join_optional(first: Value | None, second: Value | None, depth: int = 0) -> Value | None:
    return first or second if first is None or second is None else join(first, second, depth)


def join_all(values: Iterable[Value]) -> Value | None:
    values = list(values)
    return reduce(join, values) if values else None


def widened(value: Value) -> Value:
    """Forget a constant but keep its kind."""
    if type(value) is not Constant:
        return value
    if isinstance(value.value, int | float):
        return NUMBER
    return TEXT if isinstance(value.value, str) else Unknown()


def join_variables(one: Variables, one_block: Branch, other: Variables, block: Branch) -> Variables:
    """Merge `other` into `one`."""
    for name, value in one.items():
        alternative = other.get(name)
        if alternative is None:
            one[name] = or_missing(value, is_none=False)
        elif alternative is not value:
            one[name] = join(settled(value, one_block), settled(alternative, block))
    for name in other.keys() - one.keys():
        one[name] = or_missing(other[name], is_none=False)
    return one


def element_of(container: Sequence | Mapping) -> Value | None:
    return join_all(container.members())


def or_missing(value: Value, *, is_none: bool) -> Value:
    """A value that along another path is None, or not bound at all."""
    if type(value) is Tensor or type(value) is Unknown or type(value) is Device:
        doubtful = _join_placed(value, Unknown(value.place, value.rank))
        is_sure = getattr(value, "certain", False) or value.tensor_or_none
        doubtful.place, doubtful.tensor_or_none = value.place, is_none and is_sure
        return doubtful
    if type(value) is Instance:
        value.may_be_missing = True
    return Unknown() if type(value) is Constant else value


def _join_placed(one: Placed, other: Value) -> Placed:
    place, rank = one.place, one.rank
    if isinstance(other, Placed):
        place = either(one.place, other.place)
        if other.rank != rank:
            # The rank matters only for the side that is on the host.
            on_host = [side for side in (one, other) if has_origins(side.place)]
            has_dimensions = any if on_host else all
            rank = SOME if has_dimensions((rank, other.rank)) else None
            rank = on_host[0].rank if len(on_host) == 1 else rank
    if type(one) is Device:
        device = Device(place, one.is_text)
        is_a_device = getattr(other, "certain", False) or getattr(other, "is_device", False)
        device.certain = one.certain and (is_a_device or widened(other) is TEXT)
        return device
    if type(one) is not Tensor:
        joined = type(one)(place, rank)
    else:
        joined = tensor = Tensor(place, rank, one.has_graph)
        tensor.certain, tensor.entries = False, one.entries
        if type(other) is Tensor:
            tensor.certain = one.certain and other.certain
            tensor.has_graph |= other.has_graph
            tensor.entries += tuple(e for e in other.entries if e not in one.entries)
    joined.tensor_or_none = all(
        getattr(side, "certain", False) or getattr(side, "tensor_or_none", False)
        for side in (one, other)
    )
    return joined


def _join_sequences(first: Sequence, second: Sequence, depth: int) -> Sequence:
    if first.items and second.items and len(first.items) == len(second.items):
        items = [join(a, b, depth) for a, b in zip(first.items, second.items, strict=True)]
        joined = Sequence(items, is_list=first.is_list)
        joined.fields = first.fields
        return joined
    rest = None
    for item in (*first.members(), *second.members()):
        rest = join_optional(rest, item, depth)
    return Sequence(None, rest, first.is_list)


def _choice(first: Value, second: Value) -> Value:
    options: list[Value] = []
    for side in (first, second):
        for option in side.options if type(side) is Choice else (side,):
            if option not in options:
                options.append(option)
    # `torch.cuda.FloatTensor if ... else torch.FloatTensor`: follow the path that has a GPU.
    for option in options:
        if type(option) is External and option.name.startswith("torch.cuda."):
            return option
    return Choice(tuple(options[:_MOST_OPTIONS]))
