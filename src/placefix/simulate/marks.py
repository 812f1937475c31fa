"""Where a tensor is said to be. The mark sits on the storage, so views and `.data` share it.

A tensor without a mark came from somewhere the simulator cannot see, such as compiled code.
It goes with either side, so it never causes a report.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .protocol import Source
from .stack import Trail

FEWEST_TO_SWEEP = 1024
MAX_ORIGINS = 6  # keeps an accumulator's history from growing with the number of steps


class Origin(NamedTuple):
    source: Source
    trail: Trail
    loader: Trail | None = None  # where a batch's DataLoader was built


class Mark(NamedTuple):
    on_device: bool
    origins: tuple[Origin, ...]
    pinned: bool = False
    is_weight: bool = False  # a parameter or a buffer of a module


class Marked:
    """An object that has no storage, and so carries its own mark."""

    mark: Mark


class _Table:
    """Marks by the address of their storage, which a weak reference keeps from being reused.

    An attribute would be simpler, but torch 2.9 loses a live storage's attributes when a garbage
    cycle refers to it, as one does after `torch.save`.
    """

    def __init__(self) -> None:
        self.entries: dict[int, tuple[Mark, Any]] = {}
        self.sweep_at = FEWEST_TO_SWEEP

    def get(self, storage: Any) -> Mark | None:
        entry = self.entries.get(storage._cdata)
        return entry[0] if entry else None

    def set(self, storage: Any, mark: Mark) -> None:
        self.entries[storage._cdata] = mark, StorageWeakRef(storage)  # type: ignore[no-untyped-call]
        if len(self.entries) > self.sweep_at:
            for address, (_, reference) in self.entries.copy().items():
                if reference.expired():
                    self.entries.pop(address, None)
            self.sweep_at = max(FEWEST_TO_SWEEP, 2 * len(self.entries))


_table = _Table()


def mark_of(value: Any) -> Mark | None:
    """The mark of a tensor, a storage or a generator."""
    storage = _storage_of(value)
    if storage is not None:
        return _table.get(storage)
    return value.mark if isinstance(value, Marked) else None


def on_device(value: Any) -> bool:
    mark = mark_of(value)
    return mark is not None and mark.on_device


def set_mark(value: Any, mark: Mark) -> None:
    storage = _storage_of(value)
    if storage is not None:
        _table.set(storage, mark)


def mark_new(result: Any, mark: Mark) -> None:
    """Mark the tensors in `result`, except views of marked ones, which stay where they are."""
    for tensor in tensors_in((result,)):
        storage = _storage_of(tensor)
        if storage is not None and _table.get(storage) is None:
            _table.set(storage, mark)


def shares_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    return _storage_of(one) is _storage_of(other)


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


def _storage_of(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, torch.UntypedStorage) else None
    with torch._C.DisableTorchFunction():
        try:
            return value.untyped_storage()
        except (NotImplementedError, RuntimeError):
            return _storage_behind(value)


def _storage_behind(tensor: torch.Tensor) -> Any:
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _storage_of(torch._C._functorch.get_unwrapped(tensor))
    if tensor.is_sparse:
        return _storage_of(tensor._values())
    return None if tensor.is_mkldnn else _storage_of(tensor.detach().values())
