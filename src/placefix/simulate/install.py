"""Turn the simulated GPU on. It stays on until the process ends."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import torch._dynamo  # on import it takes stock of torch, which must still be unpatched

from . import compilers, gradients, legacy, parallel, runtime, storage
from .gpu import Gpu, Violation, raise_error
from .mode import Simulation
from .patching import around
from .stack import Stack


def install(
    device_type: str = "cuda",
    on_violation: Callable[[Violation], None] = raise_error,
    projects: Iterable[Path] = (Path(),),
) -> Gpu:
    """Pose as `device_type`: "cuda", or "xpu" for an accelerator that is not CUDA.

    Where CUDA would raise, `on_violation` is called; if it returns, the program carries on.
    Code under the `projects` folders is the user's.
    """
    stack = Stack(projects, platform=[Path(torch.__file__).parent])
    gpu = Gpu(torch.device(device_type, 0), stack, on_violation)
    for part in (runtime, parallel, legacy, storage, compilers):
        part.install(gpu)
    gradients.install(gpu, lambda: Simulation(gpu))

    @around(threading.Thread, "_bootstrap_inner")
    def simulate_in_thread(original: Any, thread: threading.Thread) -> None:
        with Simulation(gpu):
            original(thread)

    def note_fork() -> None:
        gpu.forked = gpu.operations > 0

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=note_fork)
    Simulation(gpu).__enter__()  # type: ignore[no-untyped-call]
    return gpu
