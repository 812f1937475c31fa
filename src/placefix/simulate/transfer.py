"""Calls that choose a device or ask for it: factories, moves and a tensor's attributes."""

from __future__ import annotations

from typing import Any

import torch
import torch.utils._device

from . import optable
from .compute import Call, check_generator, on_host, report_mixed, run_on
from .gpu import CPU, Gpu
from .legacy import TensorType, parse_type
from .marks import mark_new, mark_of, on_device, set_mark, tensors_in
from .protocol import Clash, Source


def create(gpu: Gpu, call: Call) -> Any:
    """A factory, or any other call with a `device` keyword."""
    data = call.argument(0, "data", "obj")
    converts = call.name in optable.CONVERTERS
    device = call.kwargs.get("device")
    if device is None:
        device = torch.utils._device.CURRENT_DEVICE
    if device is not None:
        wanted = gpu.is_named_by(device)
        if not wanted and torch.device(device).type != "cpu":
            return call.run()
    elif converts and isinstance(data, torch.Tensor):
        wanted = gpu.holds(data)
    elif call.name.startswith(("sparse_", "nested_")):
        parts = tensors_in((*call.args, *call.kwargs.values()))
        wanted = any(map(on_device, parts))
        if wanted and call.name == "sparse_coo_tensor" and (strays := [*filter(on_host, parts)]):
            report_mixed(gpu, call.name, strays)
    else:
        wanted = gpu.default_tensor_type_on_device or on_device(call.kwargs.get("out"))
    check_generator(gpu, call, wanted)
    kwargs = {**call.kwargs, "device": CPU}
    pinned = kwargs.pop("pin_memory", False)
    result = call.function(*call.args, **kwargs)
    if converts and isinstance(data, torch.Tensor):
        return gpu.transfer(result, data, wanted)
    if not isinstance(result, torch.Tensor):
        return result
    if _is_borrowed(result, wanted, converts):
        result = result.detach().clone().requires_grad_(result.requires_grad)
    gpu.place(result, wanted, Source.CREATED)
    gpu.follow(result, device)
    if pinned:
        if wanted:
            message = "Only dense CPU tensors can be pinned"
            gpu.violate(Clash.HOST_ONLY, "pin_memory", [result], message)
        set_mark(result, gpu.new_mark(wanted)._replace(pinned=True))
    return result


def _is_borrowed(result: torch.Tensor, wanted: bool, converts: bool) -> bool:
    """Whether the result shares memory with an array or a tensor on the other side."""
    if result.is_sparse:
        return mark_of(result) is not None and on_device(result) != wanted
    return wanted and converts


def to(gpu: Gpu, call: Call) -> Any:
    tensor, *args = call.args
    kwargs = dict(call.kwargs)
    target = kwargs.pop("device", kwargs.pop("tensor", kwargs.pop("other", None)))
    if args and not isinstance(args[0], (torch.dtype, type, bool)):
        target = args.pop(0)
    if target is None:
        return gpu.transfer(call.run(), tensor, gpu.holds(tensor))
    if isinstance(target, int):
        target = torch.device(gpu.device.type, target)  # which refuses a host tensor's -1
    if isinstance(target, torch.Tensor):
        result = gpu.transfer(call.run(), tensor, gpu.holds(target))
    elif (wanted := gpu.is_named_by(target)) or torch.device(target).type == "cpu":
        result = gpu.transfer(call.function(tensor, CPU, *args, **kwargs), tensor, wanted)
    else:
        return call.run()
    if on_device(tensor):
        gpu.follow(result, target)
    return result


def to_named_side(gpu: Gpu, call: Call) -> Any:
    """`cpu()`, `cuda()` and `xpu()`."""
    tensor, index = call.args[0], call.argument(1, "device")
    wanted = gpu.is_named_by(call.name)
    if wanted and index is not None and not gpu.is_named_by(index):
        raise RuntimeError(f"Invalid device, must be {call.name} device")
    layout = call.kwargs.get("memory_format", torch.preserve_format)
    return gpu.transfer(tensor.cpu(memory_format=layout), tensor, wanted)


def to_type(gpu: Gpu, call: Call) -> Any:
    tensor, kind = call.args[0], call.argument(1, "dtype")
    if kind is None:
        name = call.run()
        return name.replace("torch.", f"torch.{gpu.device.type}.") if gpu.holds(tensor) else name
    if not isinstance(kind, (str, TensorType)):
        return gpu.transfer(call.run(), tensor, kind is not torch.Tensor and gpu.holds(tensor))
    host_name, device_type = parse_type(kind)
    result = gpu.transfer(tensor.type(host_name), tensor, gpu.is_named_by(device_type))
    gpu.note(result, Source.CAST)
    return result


def new(gpu: Gpu, call: Call) -> Any:
    """`x.new(y)` wraps a tensor without copying it, and anything else as `x` is."""
    wraps = len(call.args) == 2 and isinstance(call.args[1], torch.Tensor)
    return run_on(gpu, call, list(call.args[: 2 if wraps else 1]))


def deep_copy(gpu: Gpu, call: Call) -> Any:
    result = call.run()
    if mark := mark_of(call.args[0]):
        mark_new(result, gpu.new_mark(mark.on_device))
    return result


def name_device(gpu: Gpu, call: Call) -> Any:
    """`torch.device` and the parser of `Module.to`, to which a number means the accelerator."""
    args, kwargs = call.args, call.kwargs
    if args and isinstance(args[0], torch.Tensor) and gpu.holds(args[0]):
        args = (gpu.device, args[0].dtype, *args[1:])
    elif args and type(args[0]) is int:
        args = (torch.device(gpu.device.type, args[0]), *args[1:])
    elif type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": torch.device(gpu.device.type, kwargs["device"])}
    return call.function(*args, **kwargs)


def get_attribute(gpu: Gpu, call: Call) -> Any:
    value, tensor = call.run(), call.args[0]
    if isinstance(value, torch.Tensor) and (mark := mark_of(tensor)):
        mark_new(value, mark)
    return value


def get_placement(gpu: Gpu, call: Call) -> Any:
    """`device`, `is_cuda` and their kin."""
    if not gpu.holds(call.args[0]):
        answer = call.run()
        if call.name == "device":
            gpu.remember_answer(answer, call.args[0])
        return answer
    if call.name == "device":
        return gpu.device
    return 0 if call.name == "get_device" else call.name == f"is_{gpu.device.type}"


def is_pinned(gpu: Gpu, call: Call) -> bool:
    mark = mark_of(call.args[0])
    return mark is not None and mark.pinned


def set_gradient(gpu: Gpu, call: Call) -> Any:
    pair = tensors_in(call.args)
    if any(map(on_device, pair)) and (strays := list(filter(on_host, pair))):
        report_mixed(gpu, "grad", strays)
    return call.run()
