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
    NO_CUDA = auto()


class OnHost(Enum):
    WEIGHTS = auto()
    INPUT = auto()


@dataclass(frozen=True)
class DeviceError:
    family: Family
    backend: str
    on_host: OnHost | None = None  # if the message says


_DEVICE = r"(?:cpu|(?:cuda|mps|xla|xpu)(?::\d+)?)"
_FAMILIES = {
    Family.NUMPY: r"can't convert \S+ (?:device type )?tensor to numpy",
    Family.LENGTHS: r"'lengths' argument should be a 1D CPU",
    Family.INDEXED: r"indices should be either on cpu or on the same device",
    Family.GENERATOR: r"Expected a '\w+' (?:device type for generator|generator device) but found",
    Family.WORKER: r"Cannot re-initialize \w+ in forked subprocess",
    Family.PINNED: r"only dense CPU tensors can be pinned",
    Family.NO_CUDA: r"""Torch not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are avail
        |Attempting to deserialize object on a CUDA device""",
    Family.MIXED: rf"""Expected all tensors to be on the same device
        |(?:tensors|arguments|input tensors) (?:must|should) be (?:located )?on the same device
        |Tensors of the same index must be on the same device
        |Input, output and indices must be on the current device
        |Input and (?:parameter|hidden) tensors are not at the same device
        |Expected object of (?:device type|backend) \w+ but got (?:device type|backend)
        |[Ee]xpected (?:device|backend) {_DEVICE} (?:and dtype \w+ )?but got (?:device|backend)
        |expected device {_DEVICE},? (?:but )?got {_DEVICE}
        |Tensor for .* is on \w+, but expected (?:it|them) to be on
        |Expected tensor for .* to have the same device as
        |Tensor on device {_DEVICE} is not on the expected device
        |Expected \S+ to be on {_DEVICE}, but (?:it's on|got)
        |expected \S+ and \S+ to be on the same device
        |Tensor for .* is on \w+ but expected on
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
    r"|[Ee]xpected (?:object of )?type (torch\.\S+) but (?:found|got)(?: type)? (\S+)"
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
    if len(set(re.findall(r"\b(?:cuda|xla|xpu):\d+", message))) > 1:
        return DeviceError(Family.TWO_DEVICES, backend)
    if at := _INPUT_AT.search(message):
        is_on_host = (at["new"] or at["old"]) == "cpu"
        return DeviceError(family, backend, OnHost.INPUT if is_on_host else OnHost.WEIGHTS)
    return DeviceError(family, backend)
