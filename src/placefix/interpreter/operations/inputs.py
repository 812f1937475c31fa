"""The containers of tensors that a program passes to a model.

The model gets a copy whose items have an origin at the call, since that is where a repair belongs.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Model, is_with_weights, place_of
from placefix.interpreter.origins import Argument, ListedArgument, Origin, through
from placefix.interpreter.places import may_be_on_host
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import (
    Branch,
    Mapping,
    Placed,
    Sequence,
    Value,
    has_shape,
    is_certain,
)
from placefix.model.changes import ContainerKind


@contextmanager
def passed_by_item(frame: Frame, model: Model, arguments: Arguments) -> Iterator[Arguments]:
    """The arguments as the model sees them, for as long as the call lasts."""
    copies: list[tuple[Sequence | Mapping, Sequence | Mapping, ListedArgument]] = []

    def passed(operand: Operand) -> Operand:
        value, node = operand
        if node is None or not isinstance(value, Sequence | Mapping):
            return operand
        if isinstance(node, ast.List | ast.Tuple) or not _holds_strays(frame, value):
            return _written_out(frame, value, node), node
        origin = frame.origin(partial(ListedArgument, container=_type_of(value)), node)
        copy = map_leaves(value, lambda item, _: _through(origin, item))
        assert isinstance(copy, Sequence | Mapping)
        copies.append((value, copy, origin))
        return copy, node

    seen = arguments.with_positional([*map(passed, arguments.positional)])
    seen.keywords = {name: passed(operand) for name, operand in arguments.keywords.items()}
    yield seen
    for original, copy, origin in copies:
        origin.is_whole &= not copy.is_changed and copy not in model.attributes.values()
        if copy.is_changed:
            _take_contents(original, copy)


def holds_only_tensors(value: Value | None, branch: Branch) -> bool:
    """Whether a comprehension can move its items, and give what serves in its place."""
    if not isinstance(value, Sequence | Mapping) or value.may_be_missing:
        return False
    is_record = isinstance(value, Sequence) and bool(value.fields)
    return not is_record and all(
        is_tensor(item, branch) or (has_shape(item) and bool(place_of(item)))
        for item in value.members()
    )


def _holds_strays(frame: Frame, value: Sequence | Mapping) -> bool:
    return any(map(_is_stray, value.members())) and holds_only_tensors(value, frame.branch)


def _is_stray(item: Value) -> bool:
    return may_be_on_host(place_of(item)) and not is_with_weights(place_of(item))


def _through(origin: Origin, item: Value) -> Value:
    is_stray = isinstance(item, Placed) and _is_stray(item)
    return item.at(through(origin, item.place)) if isinstance(item, Placed) and is_stray else item


def _written_out(frame: Frame, value: Sequence | Mapping, node: ast.expr) -> Value:
    """In `model(x, (h, c))`, each item is an argument of its own."""
    match value, node:
        case Sequence(list(items)), ast.List(parts) | ast.Tuple(parts) if len(items) == len(parts):
            own = [
                _through(frame.origin(Argument, part), item)
                if _is_stray(item) and is_certain(item) and not isinstance(part, ast.Starred)
                else item
                for item, part in zip(items, parts, strict=True)
            ]
            return Sequence(own, is_list=isinstance(node, ast.List))
    return value


def _type_of(value: Sequence | Mapping) -> ContainerKind:
    return "dict" if isinstance(value, Mapping) else "list" if value.is_list else "tuple"


def _take_contents(original: Sequence | Mapping, copy: Sequence | Mapping) -> None:
    original.rest, original.is_changed = copy.rest, True
    match original, copy:
        case Sequence() as sequence, Sequence(items, appended=appended):
            sequence.items, sequence.appended = items, appended
        case Mapping() as mapping, Mapping(entries):
            mapping.items = entries
