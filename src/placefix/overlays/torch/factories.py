"""Calls that make a tensor from sizes or from Python data."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Attribute, Instance, place_of
from placefix.interpreter.operations import conditional_moves, meetings, tensors
from placefix.interpreter.operations.creation import (
    is_gathered,
    on_host,
    rank_of_data,
    rank_of_size,
)
from placefix.interpreter.operations.devices import default_gpu, given_place
from placefix.interpreter.operations.escapes import keep_on_host, note_generator
from placefix.interpreter.origins import Conversion, Deliberate, Factory, history_of
from placefix.interpreter.places import device_roots, is_off_host, is_on_host, may_be_on_host
from placefix.interpreter.proofs import is_tensor, was_ever_a_tensor
from placefix.interpreter.values import (
    ARRAY,
    DEFAULT_CPU,
    FALSE,
    NONE,
    SHAPE,
    SOME,
    DTypeOf,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
)
from placefix.semantic.nodes import field_name
from placefix.torchapi import creation


def factory(frame: Frame, name: str, arguments: Arguments) -> Value:
    template, rank = _dtype_source(frame, arguments), _rank(name, arguments)
    data, is_from_data = arguments.get(0, "data", "obj"), name in creation.DATA_FACTORIES
    is_told = arguments.get(None, "device") is not DEFAULT_CPU
    if is_told and (place := given_place(frame, arguments)) is not None:
        note_generator(Tensor(place), arguments)
        return Tensor(conditional_moves.of_tensor(frame, place), rank)
    if "out" in arguments.keywords or _may_hide_a_device(arguments):
        return Tensor((), rank)
    if is_from_data and isinstance(data, Placed):
        if isinstance(data, Tensor) or is_tensor(data, frame.branch):
            return Tensor(data.place, data.rank)
        # It may be a tensor, which stays where it is. A program shows where it puts its tensors.
        is_foreign_data = frame.run.is_program and not device_roots(data.place)
        if name != "torch.tensor" and not template and not is_foreign_data:
            return Tensor(data.place)
    if frame.state.default_place:
        return Tensor(frame.state.default_place, rank)
    is_pinned = arguments.get(None, "pin_memory") not in (None, FALSE)
    is_unchecked = name in creation.UNCHECKED_FACTORIES
    kind = Deliberate if is_pinned else Conversion if is_unchecked else Factory
    origin = on_host(frame, kind, arguments)
    origin.belongs_with = template
    may_share = (
        (data is ARRAY or isinstance(data, Unknown)) and is_from_data and name != "torch.tensor"
    )
    origin.shares_memory = may_share and not is_gathered(frame, arguments)
    origin.usage.is_random = name.startswith(("torch.rand", "torch.normal"))
    origin.is_empty = _has_no_elements(arguments, is_from_data)
    if isinstance(origin, Factory):
        origin.rank, origin.is_from_data = rank, is_from_data
        origin.takes_a_dtype = template is not None
    return Tensor((origin,), rank)


def normal(frame: Frame, name: str, arguments: Arguments) -> Value:
    """With a size, `torch.normal` is a factory."""
    has_size = arguments.get(2, "size") is not None
    return (factory if has_size else tensors.call_function)(frame, name, arguments)


def legacy(frame: Frame, name: str, arguments: Arguments) -> Value:
    data = arguments.get(0)
    rank = rank_of_data(data or NONE) or SOME
    if name in creation.LEGACY_CUDA_CONSTRUCTORS:
        match arguments.call.func:
            case ast.Attribute(package) if field_name(package) == "cuda":
                return Tensor(default_gpu(frame, is_hard_coded=True), rank)
        return Tensor(default_gpu(frame, is_hard_coded=False), rank)
    if "device" in arguments.keywords:  # which raises for any other than the default
        return Tensor((), rank)
    is_typed = name != "torch.Tensor"
    if is_typed:
        keep_on_host(data if isinstance(data, Placed) else NONE)  # it refuses a device tensor
    if isinstance(data, Tensor) and not (is_typed and is_on_host(data.place)):
        return Tensor(data.place if may_be_on_host(data.place) else (), data.rank)
    if name == "torch.Tensor" and frame.state.default_place:
        return Tensor(frame.state.default_place, rank)
    origin = on_host(frame, Conversion, arguments)
    may_share = data is ARRAY or type(data) is Tensor
    origin.shares_memory = may_share and not is_gathered(frame, arguments)
    origin.is_empty = not any(arguments) or _has_no_elements(arguments, is_from_data=True)
    return Tensor((origin,), rank)


def sparse(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """A sparse tensor is where its indices and values are, unless it is told otherwise."""
    if (place := given_place(frame, arguments)) is not None:
        return Tensor(place, SOME)
    places = [
        place_of(leaf)
        for value, _ in arguments
        for leaf in leaves(value)
        if isinstance(leaf, Tensor)
    ]
    if places and all(map(is_on_host, places)):
        if any(isinstance(one, Attribute) for one in history_of(places[0])):
            return Tensor(places[0], SOME)  # it is rebuilt from one that is kept
        return Tensor((on_host(frame, Conversion, arguments),), SOME)
    if not places and arguments.get(0, "indices") is ARRAY:
        return Tensor((on_host(frame, Conversion, arguments),), SOME)
    parts = [one for one in arguments if isinstance(one[0], Tensor)]
    meetings.combine(frame, arguments.node, parts)
    return Tensor(next(filter(is_off_host, places), ()), SOME)


def generator_method(_frame: Frame, generator: Instance, name: str, _: Arguments) -> Value | None:
    return generator if name == "manual_seed" else None


def _may_hide_a_device(arguments: Arguments) -> bool:
    has_options = any(keyword.arg is None for keyword in arguments.call.keywords)
    return has_options and any(
        spread is not SHAPE and not isinstance(spread, Sequence) for spread in arguments.spread
    )


def _has_no_elements(arguments: Arguments, is_from_data: bool) -> bool:
    match [value for value, _ in arguments.positional]:
        case [Sequence([])]:
            return is_from_data
        case [Sequence([size, *_])] | [size]:
            return not is_from_data and constant_of(size) == 0
    return False


def _dtype_source(frame: Frame, arguments: Arguments) -> Placed | None:
    """The `x` in `torch.zeros(3, dtype=x.dtype)`."""
    dtype, node = arguments.operand(None, "dtype") or (NONE, None)
    if not isinstance(dtype, DTypeOf) or not isinstance(node, ast.Attribute):
        return None
    if isinstance(source := dtype.source, Unknown):
        source.typed_in = frame.branch
        is_input = frame.is_in_model and source in frame.variables.values() and not source.held_by
        is_array = source.has_shape or source.is_indexed or was_ever_a_tensor(source)
        if is_array or (is_input and not source.is_module):
            source.note_array_use()
    return source if device_roots(source.place) else None


def _rank(name: str, arguments: Arguments) -> int | None:
    if name in creation.FIXED_RANK:
        return creation.FIXED_RANK[name]
    if name in creation.DATA_FACTORIES:
        return rank_of_data(arguments.get(0, "data", "obj") or NONE)
    if arguments.spread:
        return SOME
    sizes = [value for value, _ in arguments.positional]
    if name in creation.SIZE_ARGUMENT:
        sizes = sizes and [sizes[creation.SIZE_ARGUMENT[name]]]
    size = arguments.get(None, "size")
    return rank_of_size([size] if size else sizes)
