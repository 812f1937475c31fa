"""Devices, and the methods that move tensors and modules between them."""

from __future__ import annotations

import ast
import re

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import note_tensor_use
from placefix.interpreter.facts import DiscardedMove
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import families, unknown
from placefix.interpreter.places import (
    Accelerator,
    Origin,
    OriginKind,
    Place,
    Symbol,
    beginnings_of,
    device_roots,
    has_origins,
    origins_of,
)
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import (
    DTYPE,
    NONE,
    TEXT,
    Choice,
    Constant,
    Device,
    External,
    Instance,
    Placed,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi.creation import (
    DTYPES_OF_LEGACY,
    LEGACY_CONSTRUCTORS,
    LEGACY_CUDA_CONSTRUCTORS,
)

# `x.to(y)` with a `y` that nothing else explains: only its name can say whether it is a move.
_NAMES_A_DTYPE = re.compile(r"type|precision", re.IGNORECASE)
_NAMES_A_DEVICE = re.compile(r"dev|gpu|cuda|rank", re.IGNORECASE)


def default_gpu(frame: Frame, *, is_spelt_out: bool = True) -> Place:
    """A name such as `FloatTensor` may stand for a CUDA type on some machines only."""
    gpu = Accelerator("cuda")
    gpu.used = True
    gpu.literal = "" if is_spelt_out and not frame.block else None
    return (gpu,)


def place_named(frame: Frame, value: Value, node: ast.expr | None) -> Place:
    """The place that an expression names when it is given as a device."""
    if type(value) is Constant:
        if value.value == "cpu" and node is not None:
            return (frame.origin(OriginKind.DELIBERATE, node),)
        return (
            default_gpu(frame, is_spelt_out=type(node) is ast.Constant)
            if type(value.value) is int
            else ()
        )
    if type(value) is Unknown:
        if not is_tensor(value, frame.block) and not has_origins(value.place):
            value.is_device, value.place = True, value.place or (Symbol(),)
            for root in value.place[:1]:
                if type(root) is Symbol:
                    root.chosen = True
    elif type(value) is Device:
        for root in value.place:
            if type(root) is Accelerator:
                root.used = True
                if type(node) is ast.Constant and not frame.block:
                    root.literal = frame.file.code(node)
    return value.place if isinstance(value, Placed) else ()


def make_device(frame: Frame, arguments: Arguments) -> Value:
    """`torch.device(...)`."""
    named = arguments.operand(0, "type", "device")
    if named is None or named[0] is TEXT:
        chosen = Symbol()
        chosen.chosen = True
        return Device((chosen,))
    return Device(place_named(frame, named[0], arguments.node))


def accelerator(backend: str) -> Device:
    root = Accelerator(backend)
    root.used = True
    return Device((root,))


def destination(frame: Frame, name: str, arguments: Arguments) -> Place | None:
    """Where a call such as `.to(...)` sends its receiver; None if it stays where it is."""
    if name == "cuda":
        return default_gpu(frame)
    if name in ("cpu", "pin_memory"):
        return (frame.origin(OriginKind.DELIBERATE, arguments.node),)
    if device := arguments.operand(None, "device"):
        return None if device[0] is NONE else place_named(frame, *device)
    first = arguments.operand(0, "other", "dtype" if name == "type" else "tensor")
    if first is None:
        return () if arguments.spread else None
    value, node = first
    if name == "type":
        return _place_of_type(frame, value, arguments)
    if name == "type_as":
        prove_tensor(value, frame.block)
    if value in (DTYPE, NONE) or type(value) in (External, Choice):
        return None
    if type(value) is Unknown and node and not (value.is_device or is_tensor(value, frame.block)):
        code = frame.file.code(node)
        if _NAMES_A_DTYPE.search(code):
            return None
        if not _NAMES_A_DEVICE.search(code):
            return value.place
    return place_named(frame, value, node)


def _type_name(value: Value) -> str:
    return value.name if type(value) is External else str(getattr(value, "value", ""))


def _place_of_type(frame: Frame, value: Value, arguments: Arguments) -> Place | None:
    name = _type_name(value)
    if name in LEGACY_CUDA_CONSTRUCTORS:
        return default_gpu(frame, is_spelt_out=False)
    if name in LEGACY_CONSTRUCTORS:
        return (frame.origin(OriginKind.CONVERSION, arguments.node),)
    return None if value is DTYPE or type(value) is External else ()


def call_method(
    frame: Frame, receiver: Tensor | Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    if func.attr == "type" and not arguments.positional and not arguments.keywords:
        return Unknown()
    note_tensor_use(receiver)
    if func.attr in ("type_as", "pin_memory") or receiver.tensor_or_none:
        prove_tensor(receiver, frame.block)
    place = destination(frame, func.attr, arguments)
    statement = frame.statement
    is_discarded = type(statement) is ast.Expr and arguments.node in (
        getattr(statement.value, "elts", None) or [statement.value]
    )
    is_sure = type(receiver) is Tensor or is_tensor(receiver, frame.block)
    if func.attr == "type" and receiver.place and not has_origins(receiver.place):
        for origin in origins_of(place or ()):
            origin.dtype = DTYPES_OF_LEGACY.get(_type_name(arguments.get(0) or NONE))
    origins = origins_of(receiver.place) if place is not None else []
    starts = beginnings_of(receiver.place) if origins else []
    is_batch = any(start.step is OriginKind.BATCH for start in starts)
    loaders = (start.loader for start in starts)
    if is_discarded and not is_sure and any(loader and loader.yields_objects for loader in loaders):
        unknown.lose_sight_of(receiver)
        assert type(receiver) is Unknown
        receiver.place, receiver.parts = (), None
        return receiver
    for origin in origins:
        if is_discarded and (is_sure or is_batch):
            if device_roots(place or ()):
                origin.discarded_move = _discarded(frame, func, arguments, origin)
        elif origin.step is not OriginKind.MODULE and not has_origins(place or ()):
            origin.moved = True
    place = receiver.place if place is None else place
    if is_sure:
        return Tensor(place, receiver.rank, getattr(receiver, "has_graph", False))
    assert type(receiver) is Unknown
    if receiver.inside and func.attr in ("to", "cuda"):
        unknown.lose_sight_of(receiver.inside)  # a part of it has moved
    if is_discarded and not is_batch:  # only a module's `.to()` is of any use as a statement
        receiver.is_module = True
        if not frame.is_muted or not has_origins(place):
            receiver.place, receiver.parts = place, None
        return receiver
    moved = Unknown(place, receiver.rank)
    moved.basis, moved.is_module = receiver, receiver.is_module
    moved.has_shape = receiver.has_shape or is_batch
    return moved


def _discarded(
    frame: Frame, func: ast.Attribute, arguments: Arguments, origin: Origin
) -> DiscardedMove:
    # Rebinding a loop's variable would not reach the tensor that is used later.
    name = getattr(func.value, "id", None)
    is_stand_in = name in frame.loop_names and origin.name != name
    whole = getattr(frame.statement, "value", None)
    siblings = whole if type(whole) is ast.Tuple else None
    return DiscardedMove(arguments.node, func.value, siblings, frame.snapshot(), not is_stand_in)


def move_module(frame: Frame, module: Instance, name: str, arguments: Arguments) -> None:
    place = destination(frame, name, arguments)
    if place is None or (frame.is_muted and has_origins(place)):
        return
    if has_origins(place) and frame.block and not has_origins(module.place):
        place = ()  # it may come back, or never have left
    families.relocate(frame, module, place, arguments)


def set_default(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`torch.set_default_device` and `torch.set_default_tensor_type`."""
    value, node = arguments.operand(0, "device", "t") or (NONE, None)
    if name.endswith("type"):
        named = value.name if type(value) is External else str(getattr(value, "value", ".cuda."))
        place = default_gpu(frame, is_spelt_out=False) if ".cuda." in named else ()
    else:
        place = place_named(frame, value, node)
    if not frame.is_muted or not has_origins(place):
        frame.run.default_place = device_roots(place) or frame.run.default_place
    return NONE


def enter(frame: Frame, manager: Value, node: ast.expr) -> bool:
    """Enter a `with` block; say whether it sets the default device."""
    if type(manager) is Instance and manager.kind.endswith(("no_grad", "inference_mode")):
        frame.no_grad = True
    is_device = type(manager) is Device or getattr(manager, "is_device", False)
    if is_device:
        place = place_named(frame, manager, node)
        frame.run.default_place = None if has_origins(place) else place or (Symbol(),)
    return is_device
