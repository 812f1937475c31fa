"""Recognises the device errors of CUDA, MPS and XLA by their messages."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto


class Family(Enum):
    MIXED = auto()
    INDEXED = auto()
    NUMPY = auto()
    LENGTHS = auto()
    GENERATOR = auto()
    WORKER = auto()
    PINNED = auto()
    TWO_DEVICES = auto()
    COLLECTIVE = auto()
    NO_CUDA = auto()
    SAVED_ELSEWHERE = auto()
    NO_FLOAT64 = auto()
    NO_OPERATOR = auto()


class OnHost(Enum):
    WEIGHTS = auto()
    INPUT = auto()


@dataclass(frozen=True)
class DeviceError:
    family: Family
    backend: str
    on_host: OnHost | None = None  # if the message says


_OTHER = r"\b(?:cuda|mps|xla|xpu)\b(?::\d+)?"
_DEVICE = rf"(?:cpu|{_OTHER})"
_FAMILIES = {
    Family.NUMPY: r"can't convert \S+ (?:device type )?tensor to numpy",
    # PyTorch words a wrong rank or dtype of CPU lengths the same way.
    Family.LENGTHS: r"'lengths' argument should be a 1D CPU(?!.*but got \d+D cpu)",
    Family.INDEXED: r"indices should be either on cpu or on the same device",
    Family.GENERATOR: r"Expected a '\S+' (?:device type for generator|generator device) but found",
    Family.WORKER: r"Cannot re-initialize \w+ in forked subprocess",
    Family.PINNED: r"only dense CPU tensors can be pinned",
    Family.NO_CUDA: r"""Torch not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are avail
        |Attempting to deserialize object on a CUDA device""",
    Family.SAVED_ELSEWHERE: r"Attempting to deserialize object on \w+ device \d+ but",
    Family.COLLECTIVE: r"""No backend type associated with device type cpu
        |Tensors must be CUDA and dense""",
    Family.NO_FLOAT64: r"MPS framework doesn't support float64",
    Family.NO_OPERATOR: r"is not currently implemented for the \w+ device",
    Family.MIXED: rf"""Expected all tensors to be on the same device
        |(?:must|should|to) (?:be|have) (?:located )?(?:on )?(?:the )?same device
        |not at the same device|the devices must match
        |gradient and the tensor are on the same device
        |found two different devices|Encountered different devices in metric calculation
        |Input, output and indices must be on the current device
        |(?:expect(?!ed one of)|must have)[^.]*?(?:\bcpu\b[^.]*?{_OTHER}|{_OTHER}[^.]*?\bcpu\b)
        |Tensor for .* is on \w+,? but expected
        |Tensor on device {_DEVICE} is not on the expected device
        |Placeholder storage has not been allocated on MPS device
        |Passed CPU tensor to MPS op|must be an? (?:CUDA|MPS) tensor
        |\(device='{_DEVICE}'\) and \w+\(device='?{_DEVICE}
        |Expected XLA tensor|is not an XLA tensor""",
}
_PATTERNS = {
    family: re.compile(re.sub(r"\n +", "", pattern), re.IGNORECASE)
    for family, pattern in _FAMILIES.items()
}
_TWO_TYPES = re.compile(
    r"Input type \((?P<first>\S+)\) and (?:weight|bias) type \((?P<second>\S+)\)"
    r"|[Ee]xpected (?:object of |a Tensor of )?type (torch\.\S+) "
    r"but (?:found|got)(?: a)?(?: type)? (\S+)"
)
_ACCELERATOR = re.compile(r"cuda|mps|xla|xpu", re.IGNORECASE)
# The arguments of a linear layer and of an embedding that are its input.
_INPUT_AT = re.compile(
    rf"got (?:mat1|index) is on (?P<new>{_DEVICE})"
    rf"|and (?P<old>{_DEVICE})! \(when checking argu?ment for argument (?:mat1|index) "
)


def recognise(message: str) -> DeviceError | None:
    message = " ".join(message.split())
    named = _ACCELERATOR.search(message)
    backend = named[0].upper() if named else "CUDA"
    if types := _TWO_TYPES.search(message):
        one, other = (bool(_ACCELERATOR.search(name)) for name in filter(None, types.groups()))
        side = (OnHost.WEIGHTS if one else OnHost.INPUT) if types["first"] else None
        return DeviceError(Family.MIXED, backend, side) if one != other else None  # else: dtypes
    family = next((family for family, text in _PATTERNS.items() if text.search(message)), None)
    if family is not Family.MIXED:
        return family and DeviceError(family, backend)
    if re.search(r"\bmeta\b", message):  # a tensor without data is not a tensor on the CPU
        return None
    if len(set(re.findall(r"\b(?:cuda|xla|xpu):\d+", message))) > 1:
        return DeviceError(Family.TWO_DEVICES, backend)
    if at := _INPUT_AT.search(message):
        is_on_host = (at["new"] or at["old"]) == "cpu"
        return DeviceError(family, backend, OnHost.INPUT if is_on_host else OnHost.WEIGHTS)
    return DeviceError(family, backend)
