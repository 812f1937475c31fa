"""TorchScript and `torch.compile` would run out of sight, so plain Python runs instead."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

import torch

from .compute import result_mark
from .gpu import CPU, Gpu
from .marks import mark_new, on_device, tensors_in
from .patching import around
from .storage import tensors_within


def _save_scripted(target: Any, *args: Any, **kwargs: Any) -> None:
    with torch._C.DisableTorchFunction():
        torch.jit._script.script(target).save(*args, **kwargs)


def install(gpu: Gpu) -> None:
    @around(torch, "compile")
    def stay_eager(original: Any, model: Any = None, **options: Any) -> Any:
        if not hasattr(torch.compiler, "set_stance"):  # before torch 2.6
            return (lambda target: target) if model is None else model
        torch.compiler.set_stance("force_eager")
        return original(model, backend="eager")

    @around(torch.jit, "script")
    def check_only(original: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        # Compiling still finds what TorchScript rejects. Names resolve in the caller's frame.
        kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 2
        with torch._C.DisableTorchFunction():
            compiled = original(target, *args, **kwargs)
        is_for_torch = sys._getframe(2).f_globals.get("__name__", "").startswith("torch.")
        if is_for_torch or not (inspect.isfunction(target) or isinstance(target, torch.nn.Module)):
            return compiled
        if compiled is not target:
            vars(target)["save"] = functools.partial(_save_scripted, target)
        return target

    @around(torch.jit, "load")
    def load_on_host(original: Any, file: Any, map_location: Any = None, **kwargs: Any) -> Any:
        module = original(file, CPU, **kwargs)
        wanted = map_location is not None and gpu.is_named_by(map_location)
        return module.to(gpu.device) if wanted else module

    @around(torch.export, "export")
    def export_from_host(original: Any, *args: Any, **kwargs: Any) -> Any:
        # Its stand-ins for tensors would copy the simulated device, and ask the driver about it.
        with gpu.pause():
            return original(*args, **kwargs)

    def run_graph(original: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        """A traced or loaded graph is not checked; its results follow its inputs."""
        with torch._C.DisableTorchFunction():
            result = original(graph, *args, **kwargs)
            inputs = list(filter(on_device, tensors_in((*args, *kwargs.values()))))
            if mark := result_mark(gpu, "graph", inputs):
                mark_new(tensors_within(result), mark)
        return result

    around(torch._C.ScriptFunction, "__call__")(run_graph)
    around(torch._C.ScriptMethod, "__call__")(run_graph)
