"""Operations on existing tensors: check their sides, run them, and mark what they return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from . import optable
from .gpu import Gpu
from .marks import Mark, mark_new, mark_of, merged, on_device, tensors_in
from .protocol import Clash

_AUTOCAST_TYPES = {torch.float32, torch.float16, torch.bfloat16}


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def argument(self, position: int, *keywords: str) -> Any:
        if position < len(self.args):
            return self.args[position]
        return next((self.kwargs[key] for key in keywords if key in self.kwargs), None)


def on_host(tensor: torch.Tensor) -> bool:
    mark = mark_of(tensor)
    return mark is not None and not mark.on_device


def _is_array(value: Any) -> bool:
    return bool(getattr(value, "ndim", 0))


def report_mixed(gpu: Gpu, name: str, strays: Sequence[torch.Tensor]) -> None:
    message = (
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{gpu.device} and cpu! (in {name})"
    )
    gpu.violate(Clash.MIXED, name, strays, message)


def check_generator(gpu: Gpu, call: Call, device: bool) -> None:
    generator = call.kwargs.get("generator")
    if generator is not None and on_device(generator) != device:
        wanted, found = (gpu.device.type, "cpu") if device else ("cpu", gpu.device.type)
        message = f"Expected a '{wanted}' device type for generator but found '{found}'"
        gpu.violate(Clash.GENERATOR, call.name, [generator], message)


def result_mark(gpu: Gpu, name: str, operands: list[torch.Tensor], out: Any = None) -> Mark | None:
    """Check the operands against the main rule, and say where the result is."""
    marks = [mark_of(tensor) for tensor in operands]
    host = [mark for mark in marks if mark is not None and not mark.on_device]
    if len(host) + marks.count(None) == len(marks):
        # A copy of a weight stays behind when its module moves, so its story starts here.
        if name in optable.COPIES and host and host[0].is_weight:
            return gpu.new_mark(False)
        return _host_mark(operands, marks, host)
    if host:
        if optable.first_decides(name) and out is None:
            return result_mark(gpu, name, operands[:1])
        if strays := _strays(name, operands, out):
            report_mixed(gpu, name, strays)
    gpu.count_operation(name, operands)
    keeps_origin = name in optable.KEEP_ORIGIN and not host
    return (keeps_origin and marks[0]) or gpu.new_mark(True)


def _strays(name: str, operands: list[torch.Tensor], out: Any = None) -> list[torch.Tensor]:
    """The host tensors that an operation on the device does not accept."""
    written = tensors_in((out, operands[0] if optable.writes_first(name) else None))
    return [
        tensor
        for position, tensor in enumerate(operands)
        if on_host(tensor) and not tensor.is_meta
        if tensor.dim()
        or not optable.takes_host_scalar(name, position)
        or any(tensor is one for one in written)
    ]


def _host_mark(
    operands: list[torch.Tensor], marks: list[Mark | None], host: list[Mark]
) -> Mark | None:
    if len(marks) == len(host) == 1:
        return Mark(False, host[0].origins)
    # A 0-dim host tensor may have met a device tensor, so it says nothing about the result.
    arrays = [mark for tensor, mark in zip(operands, marks, strict=True) if tensor.dim()]
    deciding = arrays or marks
    known = [mark for mark in deciding if mark is not None]
    return merged(known) if known and len(known) == len(deciding) else None


def run_on(gpu: Gpu, call: Call, operands: list[torch.Tensor]) -> Any:
    mark = result_mark(gpu, call.name, operands, call.kwargs.get("out"))
    if mark is None:
        return call.run()
    check_generator(gpu, call, mark.on_device)
    if mark.on_device and len(operands) > 1 and torch.is_autocast_enabled(gpu.device.type):
        call = _autocast(call, operands)
    result = call.run()
    mark_new(result, mark)
    return result


def _autocast(call: Call, operands: list[torch.Tensor]) -> Call:
    """Autocast lets operands differ in precision. Half precision is slow on a CPU, so widen."""
    kinds = {tensor.dtype for tensor in operands}
    if len(kinds & _AUTOCAST_TYPES) < 2 or call.name not in optable.AUTOCAST:
        return call

    def widened(value: Any) -> Any:
        return value.float() if getattr(value, "dtype", None) in _AUTOCAST_TYPES else value

    args, kwargs = tree_map(widened, (call.args, call.kwargs))
    return call._replace(args=args, kwargs=kwargs)


def attention(gpu: Gpu, call: Call) -> Any:
    """The program may have allowed only kernels that a CPU lacks."""
    was_allowed = torch._C._get_math_sdp_enabled()
    torch._C._set_sdp_use_math(True)
    try:
        return ordinary(gpu, call)
    finally:
        torch._C._set_sdp_use_math(was_allowed)


def multi_head_attention(gpu: Gpu, call: Call) -> Any:
    """Told that the mask is causal, it may never read the mask."""
    options = call.kwargs
    needs_mask = options.get("need_weights") or options.get("key_padding_mask") is not None
    if needs_mask or not options.get("is_causal"):
        return ordinary(gpu, call)
    return run_on(gpu, call, tensors_in(call.args))


def clamp(gpu: Gpu, call: Call) -> Any:
    """If one bound is a Python number, the other is read as one too."""
    bounds = (call.argument(1, "min"), call.argument(2, "max"))
    if any(isinstance(bound, Number) for bound in bounds):
        return run_on(gpu, call, [call.argument(0, "input")])
    return ordinary(gpu, call)


def index_fill(gpu: Gpu, call: Call) -> Any:
    """The value is read as a number, from either side."""
    return run_on(gpu, call, [call.argument(0, "input"), call.argument(2, "index")])


def ordinary(gpu: Gpu, call: Call) -> Any:
    operands = tensors_in(call.args)
    if call.kwargs:
        operands += tensors_in(
            value
            for key, value in call.kwargs.items()
            if key not in optable.NUMBER_KEYWORDS or _is_array(value)
        )
    if operands:
        return run_on(gpu, call, operands)
    check_generator(gpu, call, False)
    result = call.run()
    if tensors_in((result,)):
        mark_new(result, gpu.new_mark(False))
    return result


def each_position(gpu: Gpu, call: Call) -> Any:
    """`_foreach_*` and the fused optimizers: one operation per position in the lists."""
    lists = [arg for arg in call.args if isinstance(arg, (list, tuple)) and tensors_in(arg[:1])]
    rows = [tensors_in(row) for row in zip(*lists, strict=False)]
    if rows and all(map(on_device, tensors_in(lists))):
        return run_on(gpu, call, rows[0])
    mixed = (row for row in rows if any(map(on_device, row)))
    if strays := [one for row in mixed for one in _strays(call.name, row)]:
        report_mixed(gpu, call.name, strays)
    result = call.run()
    if isinstance(result, (list, tuple)):
        for tensor, row in zip(result, rows, strict=False):
            if mark := mark_of(next(filter(on_device, row), row[0])):
                mark_new(tensor, mark)
    return result


def recurrent(gpu: Gpu, call: Call) -> Any:
    return run_on(gpu, call, [one for one in tensors_in(call.args) if one.is_floating_point()])


def get_item(gpu: Gpu, call: Call) -> Any:
    tensor, index = call.args
    arrays = filter(_is_array, tensors_in((index,)))  # a 0-dim index is read as a number
    if not (any(map(on_device, arrays)) and on_host(tensor)):
        return run_on(gpu, call, [tensor])
    message = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
    gpu.violate(Clash.INDEXED, "indexing", [tensor], message)
    # Either operand could be moved to repair this, so the result is left without a side.
    return call.run()


def set_item(gpu: Gpu, call: Call) -> Any:
    """Indices are copied across devices. So is the value for a slice, but not for elements."""
    tensor, index, value = call.args[0], call.argument(1, "indices"), call.argument(2, "values")
    if isinstance(value, torch.Tensor):
        parts = index if isinstance(index, tuple) else (index,)
        chosen = any(isinstance(part, (list, range)) or _is_array(part) for part in parts)
        if chosen and value.numel() > 1:
            result_mark(gpu, "index_put_", [tensor, value])
    return run_on(gpu, call, [tensor])


def _require_host(gpu: Gpu, name: str, tensor: Any, message: str) -> None:
    if isinstance(tensor, torch.Tensor) and on_device(tensor):
        gpu.violate(Clash.HOST_ONLY, name, [tensor], message)


def pack(gpu: Gpu, call: Call) -> Any:
    """Both directions return the data on its own side and the sizes on the host."""
    message = (
        f"'lengths' argument should be a 1D CPU int64 tensor, but got 1D {gpu.device} Long tensor"
    )
    _require_host(gpu, call.name.lstrip("_"), call.args[1], message)
    data, sizes = call.run()
    if mark := mark_of(call.args[0]):
        mark_new(data, mark)
    mark_new(sizes, gpu.new_mark(False))
    return data, sizes


def tensor_split(gpu: Gpu, call: Call) -> Any:
    message = f"tensor_split expected tensor_indices_or_sections to be on cpu, not {gpu.device}"
    _require_host(gpu, call.name, call.argument(1, "tensor_indices_or_sections"), message)
    return call.run()


def host_only_method(gpu: Gpu, call: Call) -> Any:
    message = f"{call.name} is only implemented on CPU tensors"
    _require_host(gpu, call.name, call.args[0], message)
    return call.run()


def pin_memory(gpu: Gpu, call: Call) -> Any:
    tensor = call.args[0]
    message = f"cannot pin a {gpu.device.type} tensor: only dense CPU tensors can be pinned"
    _require_host(gpu, call.name, tensor, message)
    mark = mark_of(tensor) or gpu.new_mark(False)
    if mark.pinned:
        return tensor
    result = tensor.clone()
    mark_new(result, mark._replace(pinned=True))
    return result


def to_numpy(gpu: Gpu, call: Call) -> Any:
    tensor = call.args[0]
    if not on_device(tensor):
        return call.run()
    if not call.kwargs.get("force"):
        message = (
            f"can't convert {gpu.device} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
        gpu.violate(Clash.NUMPY, "numpy", [tensor], message, TypeError)
    return call.run().copy()
