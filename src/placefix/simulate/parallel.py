"""`DataParallel` and `torch.distributed`, as far as they go with one GPU."""

from __future__ import annotations

import inspect
import os
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parallel.scatter_gather import scatter_kwargs

from .gpu import Gpu, Unsupported
from .patching import around, replace


def install(gpu: Gpu) -> None:
    def scatter(devices: Any, sizes: Any, dim: int, tensor: torch.Tensor) -> Any:
        return tuple(tensor.to(device) for device in devices)

    replace(torch.nn.parallel._functions.Scatter, apply=staticmethod(scatter))
    if torch.distributed.is_available():
        _install_distributed(gpu)


def _install_distributed(gpu: Gpu) -> None:
    @around(torch.distributed, "init_process_group")
    def group_of_one(original: Any, *args: Any, **kwargs: Any) -> None:
        options = inspect.signature(original).bind(*args, **kwargs).arguments
        size = options.get("world_size", -1)
        is_alone = size == 1 or (size == -1 and os.environ.get("WORLD_SIZE") == "1")
        if not is_alone and options.get("backend") != "gloo":
            raise Unsupported(
                "training on several GPUs cannot be simulated (a world size of 1 can)"
            )
        options.pop("device_id", None)
        if is_alone:  # it needs no port, which a real training may hold
            options.update(
                init_method=None, store=torch._C._distributed_c10d.HashStore(), rank=0, world_size=1
            )
        original(**{**options, "backend": "gloo"})

    @around(DistributedDataParallel, "__init__")
    def wrap_on_host(
        original: Any, wrapper: Any, module: Any, device_ids: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        kwargs.pop("output_device", None)
        with gpu.pause():
            original(wrapper, module, None, None, *args[1:], **kwargs)
        wrapper.moves_inputs = bool(device_ids) and gpu.is_named_by(device_ids[0])

    @around(DistributedDataParallel, "forward")
    def move_inputs(original: Any, wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        if wrapper.moves_inputs and (args or kwargs):
            (args,), (kwargs,) = scatter_kwargs(args, kwargs, [gpu.device])
        return original(wrapper, *args, **kwargs)
