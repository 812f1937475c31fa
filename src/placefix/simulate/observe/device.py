"""What the observer needs to know of a device, and the simulated GPU's answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch

from ..gpu import Gpu
from ..marks import mark_of


class Device(Protocol):
    is_lazy: bool

    @property
    def operations(self) -> int:
        """How many ran on it."""

    def holds(self, tensor: torch.Tensor) -> bool: ...

    def is_ready(self, tensor: torch.Tensor) -> bool:
        """Whether it can be read without running a graph."""

    def read(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Their values on the host. This is not counted as the program's work."""

    def enter_step(self, number: int, unsynced: int) -> None: ...

    def finish(self) -> None:
        """Make every tensor ready. The program's own work is over."""


@contextmanager
def unobserved() -> Iterator[None]:
    """Hide operations from the simulator, the XLA counters' mode and autograd."""
    with torch._C.DisableTorchFunction(), torch.no_grad():
        yield


class SimulatedDevice:
    is_lazy = False

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    @property
    def operations(self) -> int:
        return self.gpu.operations

    def holds(self, tensor: torch.Tensor) -> bool:
        """What torch's own composite functions make is unmarked, and follows their inputs."""
        mark = mark_of(tensor)
        return mark is None or mark.on_device

    def is_ready(self, tensor: torch.Tensor) -> bool:
        return True

    def read(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return list(tensors)

    def enter_step(self, number: int, unsynced: int) -> None:
        pass

    def finish(self) -> None:
        pass
