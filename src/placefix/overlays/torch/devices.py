"""Naming devices, and asking about them."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations.devices import default_gpu, place_named, tensor_type_name
from placefix.interpreter.places import Symbol, device_roots
from placefix.interpreter.values import GPU_IS_THERE, NONE, TEXT, Device, Value


def device(frame: Frame, _name: str, arguments: Arguments) -> Value:
    named = arguments.get(0, "type", "device")
    if named is None or named is TEXT:
        return Device((Symbol(is_chosen=True),))
    return Device(place_named(frame, named, arguments.node))


def is_available(frame: Frame, _name: str, _arguments: Arguments) -> Value:
    frame.note_gpu_check()
    return GPU_IS_THERE


def set_device(frame: Frame, _name: str, _arguments: Arguments) -> Value:
    frame.state.device_uses += 1
    return NONE


def set_default(frame: Frame, name: str, arguments: Arguments) -> Value:
    value, node = arguments.operand(0, "device", "t") or (NONE, None)
    if name == "torch.set_default_device":
        place = place_named(frame, value, node)
    else:
        may_be_cuda = ".cuda." in (tensor_type_name(value) or ".cuda.")
        place = default_gpu(frame, is_hard_coded=False) if may_be_cuda else ()
    if device_roots(place):
        frame.state.default_place = device_roots(place)
    elif frame.state.default_place and not frame.mode.may_be_cpu_path:
        frame.state.default_place = (Symbol(),) if frame.branch else None
    return NONE
