"""`torch.cuda` and `torch.accelerator`, as they answer on a machine with one idle GPU."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from .gpu import Gpu, Unsupported
from .marks import on_device
from .patching import around, replace
from .protocol import Clash

NAME, MEMORY, CAPABILITY = "Simulated GPU", 16 * 2**30, (8, 0)
HARDWARE = {
    "multi_processor_count": 64,
    "max_threads_per_multi_processor": 2048,
    "max_threads_per_block": 1024,
    "regs_per_multiprocessor": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 160 * 2**10,
    "shared_memory_per_multiprocessor": 160 * 2**10,
    "L2_cache_size": 32 * 2**20,
    "clock_rate": 1_400_000,
    "memory_clock_rate": 1_200_000,
    "memory_bus_width": 4096,
    "has_fp64": True,
    "warp_size": 32,
    "is_integrated": 0,
    "is_multi_gpu_board": 0,
    "uuid": "00000000-0000-0000-0000-000000000000",
}

# The device shares the host's random stream, so that a run gives the numbers of a CPU run.
NO_EFFECT = """init synchronize empty_cache ipc_collect set_stream manual_seed manual_seed_all seed
    seed_all set_rng_state set_rng_state_all reset_peak_memory_stats reset_max_memory_allocated
    reset_max_memory_cached reset_accumulated_memory_stats set_per_process_memory_fraction
    set_sync_debug_mode"""
ZERO = """current_device current_device_index current_device_idx memory_allocated memory_reserved
    memory_cached max_memory_allocated max_memory_reserved max_memory_cached utilization"""


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _refuse(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"{what} cannot be simulated")

    return refuse


class Scope(AbstractContextManager[Any]):
    """Selects a stream or a device, of which there is only one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.seconds = 0.0

    def record(self, stream: Any = None) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        return 1000 * (end.seconds - self.seconds)

    query = _always(True)
    wait = synchronize = _always(None)


class Stream(Scope):
    device: torch.device
    cuda_stream = stream_id = device_index = priority = 0

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    query = _always(True)
    is_capturing = _always(False)
    wait_stream = wait_event = synchronize = _always(None)


def _answers(gpu: Gpu) -> dict[str, Any]:
    def about_device(answer: Any) -> Callable[..., Any]:
        def ask(device: Any = None) -> Any:
            if device is not None:
                gpu.is_named_by(device)
            return answer

        return ask

    Stream.device = gpu.device
    major, minor = CAPABILITY
    properties = SimpleNamespace(
        name=NAME, gcnArchName=NAME, total_memory=MEMORY, major=major, minor=minor, **HARDWARE
    )
    return {
        **dict.fromkeys(NO_EFFECT.split(), _always(None)),
        **dict.fromkeys(ZERO.split(), _always(0)),
        **dict.fromkeys(("is_available", "is_bf16_supported", "is_tf32_supported"), _always(True)),
        **dict.fromkeys(("set_device", "set_device_index", "set_device_idx"), about_device(None)),
        **dict.fromkeys(("current_stream", "default_stream"), _always(Stream())),
        **dict.fromkeys(("stream", "device", "device_of", "device_index"), Scope),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), about_device((MEMORY, MEMORY))),
        "current_accelerator": _always(torch.device(gpu.device.type)),
        "device_count": _always(1),
        "is_initialized": lambda: gpu.operations > 0,
        "is_current_stream_capturing": _always(False),
        "get_device_name": about_device(NAME),
        "get_device_capability": about_device(CAPABILITY),
        "get_device_properties": about_device(properties),
        "get_arch_list": lambda: [f"sm_{major}{minor}"],
        "memory_stats": lambda device=None: defaultdict(int),
        "memory_summary": _always(f"{NAME}: memory is not tracked"),
        "initial_seed": torch.initial_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "Event": Event,
        "Stream": Stream,
        "CUDAGraph": type("CUDAGraph", (), {"__init__": _refuse("CUDA graphs")}),
        "_lazy_init": _refuse("a call into the GPU's driver, such as a custom kernel,"),
    }


def _distinct(answer: Any) -> Any:
    """torch._dynamo refuses to load if two of torch's names are one function."""
    return answer if isinstance(answer, type) else lambda *args, **kwargs: answer(*args, **kwargs)


def install(gpu: Gpu) -> None:
    answers = _answers(gpu)
    backend = getattr(torch, gpu.device.type)
    # The other backends hide, or a program that prefers one of them would escape the simulation.
    for other in (torch.cuda, torch.xpu, torch.mps, torch.backends.mps):
        replace(other, is_available=_always(False))
    parts = (getattr(backend, part, None) for part in ("memory", "random"))
    for module in (backend, *parts, getattr(torch, "accelerator", None)):
        for name in answers.keys() & set(dir(module)):
            setattr(module, name, _distinct(answers[name]))
    replace(torch.cuda.nvtx, range_push=_always(0), range_pop=_always(0), mark=_always(None))
    replace(torch.backends.cudnn, is_acceptable=_always(False), version=_always(None))
    replace(torch._C, _get_accelerator=_always(torch.device(gpu.device.type)))
    replace(torch, Event=Event, Stream=Stream)
    replace(torch.Tensor, record_stream=_always(None))

    def restore(original: Any, new_state: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        if on_device(new_state):  # as after `torch.load(path, map_location=device)`
            message = "RNG state must be a torch.ByteTensor"
            gpu.violate(Clash.HOST_ONLY, "set_rng_state", [new_state], message, TypeError)
        original(new_state, *args, **kwargs)

    for module in (torch, torch.random, backend):
        around(module, "set_rng_state")(restore)

    @around(torch.autograd.profiler.profile, "__init__")
    def profile_host(original: Any, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("use_cuda", None)
        original(*args, **{**kwargs, "use_device": None, "use_cpu": True})
