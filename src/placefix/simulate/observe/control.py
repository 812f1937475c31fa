"""The control run: the original as another machine might run it.

It rounds differently, and has another clock, loss scale and memory use. Whatever differs between
it and the original may differ in a port too.
"""

from __future__ import annotations

import sys
import time
from itertools import count
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ..patching import around
from ..stack import Author, Stack
from .census import parameters_of
from .device import unobserved
from .samples import is_plain

CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
CLOCK_LEAP = 3671.3  # seconds; it changes every field of a printed duration
MEMORY = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


def install(noise: float, stack: Stack) -> None:
    generator = torch._C.Generator().manual_seed(0)

    def factors(tensor: torch.Tensor) -> torch.Tensor:
        with unobserved():
            normal = torch.empty(tensor.shape, device="cpu").normal_(generator=generator)
            return (1 + noise * normal).to(tensor.dtype)

    def perturb_output(module: Module, inputs: Any, output: Any) -> Any:
        if isinstance(output, torch.Tensor) and _is_real(output) and not module._modules:
            return output * factors(output)
        return None

    def perturb_gradients(optimizer: Optimizer, *call: Any) -> None:
        with unobserved():
            for weight in parameters_of(optimizer):
                if weight.grad is not None and _is_real(weight.grad):
                    weight.grad.mul_(factors(weight.grad))

    register_module_forward_hook(perturb_output)
    register_optimizer_step_pre_hook(perturb_gradients)
    for name in CLOCKS:
        _hurry(name, stack)
    for name in MEMORY:
        around(torch.cuda, name)(lambda original, *args, **kwargs: 2**40)
    around(torch.amp.GradScaler, "get_scale")(lambda original, scaler: original(scaler) / 2)


def _is_real(tensor: torch.Tensor) -> bool:
    return is_plain(tensor) and tensor.is_floating_point()


def _hurry(clock: str, stack: Stack) -> None:
    """Let time pass between any two readings by the user's code. Libraries' timeouts stay true."""
    readings = count(1)

    @around(time, clock)
    def read(original: Any) -> Any:
        caller = sys._getframe(2)
        is_users = stack.author(caller) is Author.USER
        return original() + (CLOCK_LEAP * next(readings) if is_users else 0)
