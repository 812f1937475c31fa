"""Gives XLA and the simulated GPU the same random numbers, by drawing them on the host.

Only noise is drawn there. It meets the tensors on the device, so no graph is cut.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.jit._builtins
import torch.utils._device
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from ..marks import tensors_in
from ..patching import around
from . import distributions
from .device import Device, unobserved
from .samples import HALF_TYPES

FACTORIES = ("rand", "randn", "randint", "randperm")
FILLS = "uniform_ normal_ exponential_ random_ geometric_ cauchy_ log_normal_ bernoulli_"
NEED_THEIR_PARAMETERS = ("poisson", "binomial", "_standard_gamma", "_sample_dirichlet")
SEED_OFFSET = 0x5EED  # or the device would repeat the host's numbers


def patch(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """TorchScript still compiles a call of the patched function to the operator."""
    operator = torch.jit._builtins._find_builtin(getattr(owner, name))  # type: ignore[no-untyped-call]
    around(owner, name)(wrapper)
    if operator:
        torch.jit._builtins._register_builtin(getattr(owner, name), operator)


class HostDraws:
    """A call that names its own generator is left alone: a port can only give it a host one."""

    def __init__(self, device: Device, *, own_stream: bool) -> None:
        self.device, self.count = device, 0
        self.generator = torch._C.Generator() if own_stream else torch.default_generator
        torch.utils._device._device_constructors()  # it remembers the functions as they are now
        for name in FACTORIES:
            patch(torch, name, self._create)
        for name in FACTORIES[:3]:
            patch(torch, f"{name}_like", partial(self._create_like, name))
        for name in FILLS.split():
            patch(Tensor, name, self._fill)
        for name in NEED_THEIR_PARAMETERS:
            patch(torch, name, self._draw_from_values)
        for owner, name, formula in distributions.FORMULAS:
            patch(owner, name, partial(self._compute, formula))
        for owner, name, formula in distributions.LAYERS:
            patch(owner, name, partial(formula, self.noise))
        around(torch.nn.RNNBase, "__init__")(distributions.without_dropout)
        if own_stream:
            self._follow_host_state()

    def noise(self, like: Tensor, fill: str, *args: Any, shape: Any = None) -> Tensor:
        """Numbers of the distribution `fill`, where `like` is."""
        self.count += 1
        with unobserved():
            wide = torch.float32 if like.dtype in HALF_TYPES else like.dtype
            values = torch.empty(like.shape if shape is None else shape, dtype=wide, device="cpu")
            getattr(torch._C.TensorBase, fill)(values, *args, generator=self.generator)
        return values.to(like.device)

    def _create(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None:
            device = torch.utils._device.CURRENT_DEVICE
        is_on_host = device is None or torch.device(device).type in ("cpu", "meta")
        if is_on_host or any(kwargs.get(key) is not None for key in ("generator", "out")):
            return original(*args, **kwargs)
        self.count += 1
        dtype, requires_grad = kwargs.get("dtype"), kwargs.pop("requires_grad", False)
        kwargs.update(device="cpu", generator=self.generator)
        if dtype in HALF_TYPES:
            kwargs["dtype"] = torch.float32
        with unobserved():
            values = original(*args, **kwargs)
        return values.to(device, dtype).requires_grad_(requires_grad)

    def _create_like(self, name: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        like = args[0] if args else kwargs["input"]
        if not self.device.holds(like) and kwargs.get("device") is None:
            return original(*args, **kwargs)
        options = {"dtype": like.dtype, "device": like.device}
        ignored = ("input", "memory_format")
        options |= {
            key: one for key, one in kwargs.items() if one is not None and key not in ignored
        }
        return getattr(torch, name)(*args[1:], size=like.shape, **options)

    def _fill(self, original: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not self._is_device_draw((tensor,), kwargs):
            return original(tensor, *args, **kwargs)
        if chances := tensors_in((*args, *kwargs.values())):  # only `bernoulli_` takes a tensor
            return tensor.copy_(distributions.bernoulli(self.noise, chances[0].expand_as(tensor)))
        self.count += 1
        with unobserved():
            wide = torch.float32 if tensor.dtype in HALF_TYPES else tensor.dtype
            values = torch.empty(tensor.shape, dtype=wide, device="cpu")
            original(values, *args, **{**kwargs, "generator": self.generator})
        return tensor.copy_(values.to(tensor.device))

    def _compute(self, formula: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not tensors_in((*args, *kwargs.values())):  # `torch.normal(0, 1, size)`
            return self._create(original, *args, **kwargs)
        if not self._is_device_draw(args, kwargs):
            return original(*args, **kwargs)
        options = {key: one for key, one in kwargs.items() if key not in ("generator", "out")}
        return formula(self.noise, *args, **options)

    def _draw_from_values(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """These have no formula. XLA leaves them to the CPU as well."""
        if not args or not self._is_device_draw(args, kwargs):
            return original(*args, **kwargs)
        self.count += 1
        on_host = tree_map_only(Tensor, Tensor.cpu, args)
        with torch._C.DisableTorchFunction():
            values = original(*on_host, **{**kwargs, "generator": self.generator})
        return values.to(args[0].device)

    def _is_device_draw(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        tensors = tensors_in((*args, *kwargs.values()))
        is_default = kwargs.get("generator") is None and kwargs.get("out") is None
        return is_default and any(self.device.holds(one) and not one.is_meta for one in tensors)

    def _follow_host_state(self) -> None:
        """The device's stream is seeded, saved and restored along with the host's.

        That is how a checkpoint draws the same dropout again in the backward pass.
        """
        saved: Any = WeakIdKeyDictionary()

        def seed(original: Any, seed: int) -> Any:
            self.generator.manual_seed(int(seed) ^ SEED_OFFSET)
            return original(seed)

        def save(original: Any) -> Any:
            saved[state := original()] = self.generator.get_state()
            return state

        def restore(original: Any, new_state: Tensor) -> None:
            if new_state in saved:
                self.generator.set_state(saved[new_state])
            original(new_state)

        for module in (torch, torch.random):
            around(module, "manual_seed")(seed)
            around(module, "get_rng_state")(save)
            around(module, "set_rng_state")(restore)
