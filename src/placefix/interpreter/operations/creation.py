"""New tensors: on the host, or beside another."""

from __future__ import annotations

import ast
from functools import partial

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of
from placefix.interpreter.objects import WeightCopy, is_in_model, is_with_weights, place_of
from placefix.interpreter.operations import parts
from placefix.interpreter.operations.devices import given_place
from placefix.interpreter.origins import Conversion, Creation
from placefix.interpreter.places import Place, device_roots
from placefix.interpreter.values import (
    FALSE,
    NONE,
    NUMBER,
    SHAPE,
    SOME,
    Other,
    Sequence,
    Tensor,
    Unknown,
    Value,
    has_shape,
    other_type,
    rank_of,
    widened,
)


def on_host(frame: Frame, kind: type[Creation], arguments: Arguments) -> Creation:
    """The origin of the host tensor that a call makes."""
    if arguments.is_indirect:
        return inside(frame, arguments.node)
    origin = frame.origin(kind, arguments.node)
    origin.needs_gradient = arguments.get(None, "requires_grad") not in (None, FALSE)
    return origin


def inside(frame: Frame, node: ast.expr) -> Conversion:
    """The origin of a host tensor that is one item of what `node` gives."""
    origin = frame.origin(Conversion, node)
    origin.has_parts, origin.is_whole = True, False
    return origin


def from_host_memory(frame: Frame, _name: str, arguments: Arguments) -> Tensor:
    origin = on_host(frame, Conversion, arguments)
    origin.shares_memory = not is_gathered(frame, arguments)
    return Tensor((origin,), SOME)


def is_gathered(frame: Frame, arguments: Arguments) -> bool:
    """Whether the data is `array[rows]`, which unlike a slice is a copy that nothing else has."""
    match arguments.operand(0):
        case _, ast.Subscript(_, ast.Name(rows) | ast.Tuple([ast.Name(rows), *_])):
            return other_type(frame.variables.get(rows, NONE)) in (Other.ARRAY, Other.SEQUENCE)
    return False


def host_data(frame: Frame, arguments: Arguments) -> Unknown:
    """A host tensor, or something that holds some."""
    return Unknown((on_host(frame, Conversion, arguments),), SOME)


def like(frame: Frame, name: str, arguments: Arguments) -> Tensor:
    """`torch.zeros_like(x)` and `x.new_zeros(3)`."""
    template = arguments.get(0, "input")
    if name.endswith("_like"):
        rank = rank_of(template)
    elif name == "new_tensor":
        rank = rank_of_data(arguments.get(1) or NONE)
    else:
        rank = rank_of_size([value for value, _ in arguments.positional[1:2]])
    place = given_place(frame, arguments)
    if place is None:
        place = parts.beside(frame, place_of(template), arguments.node)
        place = apart_from_weights(frame, place, arguments)
    return Tensor(place, rank)


def apart_from_weights(frame: Frame, place: Place, call: Arguments) -> Place:
    """The place of a new tensor like another. It does not move with a model, as weights do."""
    is_followed = frame.checks_a_program and not call.is_indirect
    if not is_followed or not is_with_weights(place) or device_roots(place):
        return place
    if any(map(is_in_model, frame.context.stack())):
        return place
    return (frame.origin(partial(WeightCopy, weights=place), call.node),)


def rank_of_size(sizes: list[Value]) -> int:
    if len(sizes) != 1:
        return len(sizes) or SOME
    if isinstance(size := sizes[0], Sequence) and size.items is not None:
        return len(size.items)
    return 1 if widened(size) is NUMBER else SOME


def rank_of_data(data: Value) -> int | None:
    if isinstance(data, Sequence):
        inner = element_of(data)
        if inner is None or all(isinstance(leaf, Tensor) for leaf in leaves(inner)):
            return SOME
        rank = rank_of_data(inner)
        return SOME if rank is None or rank == SOME else rank + 1
    if other_type(data) is Other.ARRAY or data is SHAPE or rank_of(data) or has_shape(data):
        return SOME
    return 0 if widened(data) is NUMBER else None
