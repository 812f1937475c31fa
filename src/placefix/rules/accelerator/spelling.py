"""The spellings of `torch.accelerator`, as PyTorch has had them since 2.6."""

from __future__ import annotations

from placefix.rules.accelerator.remaining import may_stay
from placefix.rules.porting.spelling import Spelling

# A PyTorch built for CUDA names it as the current accelerator even on a machine with no GPU.
_ACCELERATOR_OR_CPU = """\
def accelerator_or_cpu(index=None):
    if torch.accelerator.is_available():
        return torch.device(torch.accelerator.current_accelerator().type, index)
    return torch.device("cpu")
"""
_PINNED = """\
def pinned(tensor):
    return tensor.pin_memory() if torch.accelerator.is_available() else tensor
"""

ACCELERATOR = Spelling(
    title="other accelerators",
    device="accelerator_or_cpu()",
    device_text="accelerator_or_cpu().type",
    indexed_device="accelerator_or_cpu({0})",
    is_on_device='.device.type != "cpu"',
    autocast="torch.autocast(accelerator_or_cpu().type",
    half=None,
    calls={
        "torch.cuda.current_device": "torch.accelerator.current_device_index",
        "torch.cuda.device_count": "torch.accelerator.device_count",
        "torch.cuda.set_device": "torch.accelerator.set_device_index({0})",
        "torch.cuda.synchronize": "torch.accelerator.synchronize",
    },
    modules={name: name for name in ("contextlib", "functools", "time", "torch")},
    helpers={"accelerator_or_cpu": _ACCELERATOR_OR_CPU, "pinned": _PINNED},
    may_stay=may_stay,
)
