"""A few elements that stand for a tensor, and reading them once the device has computed it."""

from __future__ import annotations

import ctypes
import random
import zlib
from collections.abc import Callable, Sequence
from functools import cache

import torch

from .device import Device, unobserved

SAMPLE_SIZE = 64
HALF_TYPES = (torch.float16, torch.bfloat16)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is a dense array of real numbers."""
    is_dense = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    has_values = not (tensor.is_meta or torch.nn.parameter.is_lazy(tensor))
    return is_dense and has_values and not tensor.is_complex()


def sample(tensor: torch.Tensor) -> list[float]:
    values: list[float] = tensor.take(_indices(tensor.numel())).double().tolist()
    return values


@cache
def _indices(size: int) -> torch.Tensor:
    chosen = random.Random(size).sample(range(size), min(size, SAMPLE_SIZE))
    return torch.tensor(sorted(chosen), dtype=torch.long, device="cpu")


def checksum(tensor: torch.Tensor) -> int:
    dense = tensor.contiguous()
    return zlib.crc32((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))


class Pending:
    """Tensors to read as soon as the program's own graphs have computed them."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.waiting: list[tuple[list[torch.Tensor], Callable[..., None]]] = []

    def add(self, tensors: Sequence[torch.Tensor], receive: Callable[..., None]) -> None:
        """`receive` gets one sample for each tensor."""
        with unobserved():
            kept = [one.detach().clone() if self.device.is_lazy else one for one in tensors]
        self.waiting.append((kept, receive))
        self.poll()

    def poll(self) -> None:
        with unobserved():
            while self.waiting and all(map(self.device.is_ready, self.waiting[0][0])):
                tensors, receive = self.waiting.pop(0)
                receive(*map(sample, self.device.read(tensors)))
