"""Where a tensor is said to be. The mark sits on the storage, so views and `.data` share it.

A tensor without a mark came from somewhere the simulator cannot see, such as compiled code.
It goes with either side, so it never causes a report.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from .protocol import Source
from .stack import Trail

ATTRIBUTE = "_simulated_placement"
MAX_ORIGINS = 6  # keeps an accumulator's history from growing with the number of steps


class Origin(NamedTuple):
    source: Source
    trail: Trail
    loader: Trail | None = None  # where a batch's DataLoader was built


class Mark(NamedTuple):
    on_device: bool
    origins: tuple[Origin, ...]
    pinned: bool = False


def mark_of(value: Any) -> Mark | None:
    """The mark of a tensor, a storage or a generator."""
    return getattr(_holder(value), ATTRIBUTE, None)


def on_device(value: Any) -> bool:
    mark = mark_of(value)
    return mark is not None and mark.on_device


def set_mark(value: Any, mark: Mark) -> None:
    holder = _holder(value)
    if holder is not None:
        setattr(holder, ATTRIBUTE, mark)


def mark_new(result: Any, mark: Mark) -> None:
    """Mark the tensors in `result`, except views of marked ones, which stay where they are."""
    for tensor in tensors_in((result,)):
        holder = _holder(tensor)
        if holder is not None and not hasattr(holder, ATTRIBUTE):
            setattr(holder, ATTRIBUTE, mark)


def shares_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    return _holder(one) is _holder(other)


def merged(marks: list[Mark]) -> Mark:
    """The mark of a host tensor that was computed from host tensors with these marks."""
    origins = marks[0].origins
    for mark in marks[1:]:
        if mark.origins is not origins and len(origins) < MAX_ORIGINS:
            origins += tuple(origin for origin in mark.origins if origin not in origins)
    return Mark(False, origins[:MAX_ORIGINS])


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def _holder(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    with torch._C.DisableTorchFunction():
        try:
            return value.untyped_storage()
        except (NotImplementedError, RuntimeError):
            return _indirect_holder(value)


def _indirect_holder(tensor: torch.Tensor) -> Any:
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _holder(torch._C._functorch.get_unwrapped(tensor))
    if tensor.is_sparse:
        return _holder(tensor._values())
    return None if tensor.is_mkldnn else _holder(tensor.detach().values())
