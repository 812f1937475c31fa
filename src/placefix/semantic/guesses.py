"""The few guesses from names. Each may withhold an edit or give advice, but never permits one.

They read the names of attributes and options, never those of local variables.
"""

from __future__ import annotations

from functools import lru_cache

_HARDWARE = frozenset({"cuda", "gpu", "cpu", "tpu", "xla", "device"})


def looks_like_device_option(attribute: str) -> bool:
    """Whether `args.device` may hold a whole device or its name, and not just a GPU's index."""
    return "dev" in attribute.removesuffix("device_id")


def looks_like_cuda_code(qualified_name: str) -> bool:
    """Whether a library's name, such as `torch.cuda.Event` or `roi_cuda.forward`, needs CUDA."""
    return "cud" in qualified_name.lower()


def looks_like_count(option: str) -> bool:
    """Whether `args.num_gpus` or `args.ngpu` says how many, unlike the flag `args.no_cuda`."""
    return option.lower().startswith(("n_", "num", "ngpu"))


@lru_cache(maxsize=4096)
def looks_like_gpu_option(attribute: str) -> bool:
    """Whether a test of `args.no_cuda` or `config["n_gpu"]` may choose between CPU and GPU."""
    words = attribute.lower().replace("-", "_").split("_")
    stems = (word.removeprefix("no").removeprefix("n").removesuffix("s") for word in words)
    return any(stem in _HARDWARE for stem in stems)
