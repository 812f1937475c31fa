"""Which place an expression names when it is used as a device."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import place_of
from placefix.interpreter.origins import Conversion, Deliberate
from placefix.interpreter.places import Accelerator, GpuIndex, Guard, Place, Symbol, may_be_on_host
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import (
    DTYPE,
    NONE,
    NUMBER,
    TEXT,
    Choice,
    Constant,
    Device,
    External,
    Unknown,
    Value,
    constant_of,
    is_device,
    widened,
)
from placefix.semantic.definitions import only_reads
from placefix.semantic.guesses import looks_like_gpu_option
from placefix.semantic.nodes import field_name
from placefix.torchapi.creation import LEGACY_CONSTRUCTORS, LEGACY_CUDA_CONSTRUCTORS


def accelerator(backend: str) -> Device:
    return Device((Accelerator(backend, is_used=True),))


def default_gpu(frame: Frame, *, is_hard_coded: bool) -> Place:
    """Not hard-coded where a name such as `FloatTensor` stands for CUDA on some machines only."""
    frame.note_device_use()
    gpu = Accelerator("cuda", is_used=True, use=frame.conditional_use())
    if is_hard_coded:
        frame.state.needs_cuda |= not frame.branch
        function, asked = frame.context.function, frame.observations.device_branches
        if function and frame.is_unconditional and asked.keys().isdisjoint(frame.branch):
            frame.run.need_cuda.add(function)
        gpu.literal, gpu.guard = "", _guard(frame) if frame.branch else None
    return (gpu,)


def _guard(frame: Frame) -> Guard | None:
    """The innermost condition, unless one further out asks about the device, or only holds it."""
    asked, (*outer, inner) = frame.observations.device_branches, frame.branch
    forks = frame.state.forks
    around = forks.get(outer[-1]) if outer and outer[-1] in frame.state.undecided else None
    is_nested = around is not None and around.body == [forks.get(inner)]
    return None if is_nested or any(block in asked for block in outer) else asked.get(inner)


def indexed_gpu(frame: Frame, method: str, value: Value, node: ast.expr | None) -> Place:
    frame.note_device_use()
    index = GpuIndex(node, value, method) if node else None
    return (Accelerator("cuda", is_used=True, use=frame.conditional_use(), index=index),)


def place_named(frame: Frame, value: Value, node: ast.expr | None) -> Place:
    """The place that a value names, now that it is given as a device."""
    if isinstance(value, Constant):
        if value.value == "cpu" and node is not None:
            return (frame.origin(Deliberate, node),)
        return indexed_gpu(frame, "to", value, node) if type(value.value) is int else ()
    if value is TEXT or isinstance(value, External):
        value = Unknown()
    elif value is NUMBER:
        return indexed_gpu(frame, "to", value, node)
    if isinstance(value, Unknown):
        if not is_tensor(value, frame.branch) and not may_be_on_host(value.place):
            value.is_device, value.place = True, value.place or (Symbol(),)
            value.given_in += () if frame.branch in value.given_in else (frame.branch,)
            if isinstance(root := value.place[0], Symbol):
                root.is_chosen = True
    elif isinstance(value, Device):
        for root in value.place:
            if isinstance(root, Accelerator):
                root.is_used = True
                root.getter = _getter_called_by(frame, node) or root.getter
                if isinstance(node, ast.Constant):
                    root.literal, root.use = frame.file.code(node), frame.conditional_use()
    if not may_be_on_host(place_of(value)):
        frame.note_device_use()
    return place_of(value)


def _getter_called_by(frame: Frame, node: ast.expr | None) -> Function | None:
    """The `device` of `x.to(utils.device())`, if another call of it would change nothing."""
    match node:
        case ast.Call(ast.Name() | ast.Attribute(ast.Name()) as callee, [], []):
            function = frame.evaluate(callee)
            if isinstance(function, Function) and only_reads(function.node):
                return function
    return None


def given_place(frame: Frame, arguments: Arguments) -> Place | None:
    """The place that a call's `device=` names, if it has one."""
    device = arguments.operand(None, "device")
    return None if device is None or device[0] is NONE else place_named(frame, *device)


def destination(frame: Frame, method: str, arguments: Arguments) -> Place | None:
    """Where a call such as `.to(...)` sends its receiver; None if it stays where it is."""
    if method == "cuda":
        index, node = arguments.operand(0, "device") or (NONE, None)
        if index is not NONE and constant_of(index) != 0:
            return indexed_gpu(frame, method, index, node)
        return default_gpu(frame, is_hard_coded=True)
    if method in ("cpu", "pin_memory"):
        return (frame.origin(Deliberate, arguments.node),)
    if "device" in arguments.keywords:
        return given_place(frame, arguments)
    first = arguments.operand(0, "other", "dtype" if method == "type" else "tensor")
    if first is None:
        return () if arguments.spread else None
    value, node = first
    if method == "type":
        return _place_of_type(frame, value, arguments)
    if method == "type_as":
        prove_tensor(value, frame.branch)
    if isinstance(value, External) and not value.name.startswith(("torch.", "builtins.")):
        value = Unknown()  # as a flag of absl is
    if value is NONE or widened(value) is DTYPE or isinstance(value, External | Choice):
        return None
    if isinstance(value, Unknown) and node and not is_tensor(value, frame.branch):
        if value.is_dtype or field_name(node) == "dtype":
            return None
        is_index = value.is_tested and looks_like_gpu_option(field_name(node))
        is_named = is_index or field_name(node) == "device"
        if not (value.is_device or is_named or _only_for_devices(arguments)):
            return value.place  # a device, a tensor or a dtype: there is no telling
    return place_named(frame, value, node)


def _only_for_devices(arguments: Arguments) -> bool:
    """Whether the rest of a `.to(first, ...)` shows that `first` is no dtype."""
    return len(arguments.positional) > 1 or bool({"dtype", "non_blocking"} & {*arguments.keywords})


def tensor_type_name(value: Value | None) -> str:
    """`torch.cuda.FloatTensor`, for that class or for its name as a string."""
    return value.name if isinstance(value, External) else str(constant_of(value) or "")


def _place_of_type(frame: Frame, value: Value, arguments: Arguments) -> Place | None:
    name = tensor_type_name(value)
    if name in LEGACY_CUDA_CONSTRUCTORS:
        return default_gpu(frame, is_hard_coded=False)
    if name in LEGACY_CONSTRUCTORS:
        return (frame.origin(Conversion, arguments.node),)
    return None if widened(value) is DTYPE or isinstance(value, External) else ()


def enter_device(frame: Frame, manager: Value, node: ast.expr) -> bool:
    """Make a context manager the default device if it is a device, and say whether it is."""
    if is_device(manager):
        place = place_named(frame, manager, node)
        frame.state.default_place = None if may_be_on_host(place) else place or (Symbol(),)
    return is_device(manager)
