"""The torch function mode that sends every call to its handler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device
from torch.fx import Proxy
from torch.overrides import TorchFunctionMode

from . import compute, gradients, optable, transfer
from .compute import Call
from .gpu import Gpu

Handler = Callable[[Gpu, Call], Any]


def _unchecked(gpu: Gpu, call: Call) -> Any:
    return call.run()


def _show(gpu: Gpu, call: Call) -> Any:
    """Printing names the device only if it can see it."""
    tensor = call.args[0]
    if not gpu.holds(tensor) or (call.name == "__format__" and tensor.dim() == 0):
        return call.run()
    if any(call.args[1:]):
        return call.run()
    with Simulation(gpu):
        return torch._tensor_str._str(tensor, **call.kwargs)  # type: ignore[no-untyped-call]


FUNCTIONS: dict[str, Handler] = {
    **dict.fromkeys(optable.UNCHECKED, _unchecked),
    **dict.fromkeys(optable.RECURRENT, compute.recurrent),
    **dict.fromkeys(("__setitem__", "index_put", "index_put_"), compute.set_item),
    **dict.fromkeys(("_pack_padded_sequence", "_pad_packed_sequence"), compute.pack),
    **dict.fromkeys(("apply_", "map_", "map2_"), compute.host_only_method),
    **dict.fromkeys(("numpy", "__array__"), compute.to_numpy),
    **dict.fromkeys(("to", "type_as"), transfer.to),
    **dict.fromkeys(("cpu", "cuda", "xpu"), transfer.to_named_side),
    **dict.fromkeys(("device", "_parse_to"), transfer.name_device),
    **dict.fromkeys(("__repr__", "__format__"), _show),
    **dict.fromkeys(("clamp", "clamp_", "clip", "clip_"), compute.clamp),
    **dict.fromkeys(("index_fill", "index_fill_"), compute.index_fill),
    "multi_head_attention_forward": compute.multi_head_attention,
    "__getitem__": compute.get_item,
    "tensor_split": compute.tensor_split,
    "pin_memory": compute.pin_memory,
    "is_pinned": transfer.is_pinned,
    "scaled_dot_product_attention": compute.attention,
    "type": transfer.to_type,
    "new": transfer.new,
    "get_device": transfer.get_placement,
    "__deepcopy__": transfer.deep_copy,
    "backward": gradients.backward,
    "grad": gradients.grad,
    "register_hook": gradients.register_hook,
}
PLACEMENT_ATTRIBUTES = frozenset({"device", "is_cpu", "is_cuda", "is_xpu"})


def _handler_of(function: Any) -> tuple[str, Handler]:
    name = getattr(function, "__name__", "").partition(".")[0]
    if name in ("__get__", "__set__"):
        attribute = getattr(function.__self__, "__name__", "")
        if name == "__set__":
            return attribute, transfer.set_gradient if attribute == "grad" else _unchecked
        placement = attribute in PLACEMENT_ATTRIBUTES
        return attribute, transfer.get_placement if placement else transfer.get_attribute
    if name in FUNCTIONS:
        return name, FUNCTIONS[name]
    if function in torch.utils._device._device_constructors():
        return name, transfer.create
    if name.startswith(("_foreach_", "_fused_", "_amp_foreach_")):
        return name, compute.each_position
    return name, compute.ordinary


class Simulation(TorchFunctionMode):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if self.gpu.paused or any(issubclass(one, Proxy) for one in types):  # fx only records it
            return func(*args, **(kwargs or {}))
        entry = _handlers.get(func)
        if entry is None:
            entry = _handlers[func] = _handler_of(func)
        name, handler = entry
        if kwargs and handler in _MAY_NAME_A_DEVICE and kwargs.get("device") is not None:
            handler = transfer.create
        call = Call(name, func, args, kwargs or {})
        if self.gpu.on_call:
            self.gpu.on_call(call)
        return handler(self.gpu, call)


_handlers: dict[Any, tuple[str, Handler]] = {}
_MAY_NAME_A_DEVICE = (compute.ordinary, transfer.new)
