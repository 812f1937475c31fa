"""The backward pass. Built-in steps cannot mix devices; the user's own code in it can."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
import torch.utils.checkpoint
from torch.utils.weak import WeakIdKeyDictionary

from .compute import Call, on_host
from .gpu import Gpu
from .marks import Mark, mark_new, mark_of, on_device, tensors_in
from .patching import around, replace
from .protocol import Clash


def _check(gpu: Gpu, marks: list[Mark | None], gradients: Any) -> None:
    """Autograd moves a 0-dim gradient to where it belongs, and rejects any other."""
    gradients = gradients if isinstance(gradients, (list, tuple)) else [gradients]
    for index, (mark, gradient) in enumerate(zip(marks, gradients, strict=False)):
        expected = mark is not None and mark.on_device
        if expected and isinstance(gradient, torch.Tensor) and gradient.dim() and on_host(gradient):
            message = f"invalid gradient at index {index} - expected device {gpu.device}, got cpu"
            gpu.violate(Clash.MIXED, "backward", [gradient], message)


def _mark_like(gradients: Any, marks: list[Mark | None]) -> None:
    for gradient, mark in zip(gradients, marks, strict=False):
        if mark is not None:
            mark_new(gradient, mark)


def _marks(values: Any) -> list[Mark | None]:
    values = values if isinstance(values, (list, tuple)) else [values]
    return [mark_of(value) if isinstance(value, torch.Tensor) else None for value in values]


def backward(gpu: Gpu, call: Call) -> Any:
    outputs = call.args[0]
    _check(gpu, _marks(outputs), call.argument(2, "gradient", "grad_tensors", "grad_outputs"))
    before = gpu.unmarked_on_device
    gpu.unmarked_on_device = any(map(on_device, tensors_in((outputs,))))
    try:
        return call.run()
    finally:
        gpu.unmarked_on_device = before


def grad(gpu: Gpu, call: Call) -> Any:
    gradients = backward(gpu, call)
    # Two gradients can be one tensor, but then their inputs are on one side too.
    _mark_like(gradients, _marks(call.argument(1, "inputs")))
    return gradients


def register_hook(gpu: Gpu, call: Call) -> Any:
    tensor, hook = call.args[0], call.argument(1, "hook")
    marks = _marks(tensor)

    def marking_hook(gradient: torch.Tensor) -> Any:
        _mark_like([gradient], marks)
        return hook(gradient)

    return call.function(tensor, marking_hook)


def install(gpu: Gpu, simulation: Callable[[], AbstractContextManager[Any]]) -> None:
    @around(torch.autograd, "_engine_run_backward")
    def simulate_inside(original: Any, *args: Any, **kwargs: Any) -> Any:
        # A mode is off while it handles a call, but hooks and checkpoints run Python in there.
        with simulation():
            return original(*args, **kwargs)

    # A checkpoint first notes its tensors inside an operation, where they all show as on the CPU.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}

    @around(torch.autograd.graph.save_on_cpu, "__init__")
    def save_unpinned(original: Any, context: Any, *args: Any, **kwargs: Any) -> None:
        original(context)  # its hooks run inside operations, out of the simulation's sight

    sides: Any = WeakIdKeyDictionary()  # the marks of each custom function's inputs and outputs
    apply = torch.autograd.Function.__dict__["apply"].__func__

    def apply_and_remember(cls: type, *args: Any, **kwargs: Any) -> Any:
        result = apply(cls, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in((result,)):
                if isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction):
                    sides[tensor.grad_fn] = _marks(args), _marks(result)
        return result

    replace(torch.autograd.Function, apply=classmethod(apply_and_remember))

    def check_custom_backward(original: Any, context: Any, *gradients: Any) -> Any:
        inputs, outputs = sides.get(context, ([], []))
        _mark_like(gradients, outputs)
        result = original(context, *gradients)
        _check(gpu, inputs, result)
        return result

    around(torch.autograd.function.BackwardCFunction, "apply")(check_custom_backward)
