"""Tensors that leave the process and come back: checkpoints, and batches from a DataLoader."""

from __future__ import annotations

from collections.abc import Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions
from torch.utils.data import DataLoader, dataloader
from torch.utils.weak import WeakIdKeyDictionary

from .gpu import Gpu
from .marks import Mark, Origin, mark_new, on_device, set_mark
from .patching import around, replace
from .protocol import Source
from .stack import Trail

MAX_NESTING = 4


def tensors_within(
    value: Any, attributes: bool = True, depth: int = MAX_NESTING
) -> list[torch.Tensor]:
    """The tensors in nested containers, and in the attributes of plain objects."""
    if isinstance(value, torch.Tensor):
        return [value]
    if depth == 0 or callable(value):
        return []
    if not isinstance(value, (list, tuple, Mapping)):
        value = getattr(value, "__dict__", ()) if attributes else ()
    items = value.values() if isinstance(value, Mapping) else value
    return [tensor for item in items for tensor in tensors_within(item, attributes, depth - 1)]


def install(gpu: Gpu) -> None:
    _install_checkpoints(gpu)
    _install_loaders(gpu)
    _install_sharing()


def _install_checkpoints(gpu: Gpu) -> None:
    def tag(storage: Any) -> str | None:
        return str(gpu.device) if on_device(storage) else None

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith(gpu.device.type):
            return None
        gpu.is_named_by(location)
        set_mark(storage, gpu.new_mark(True, Source.LOADED))
        return storage

    def move(storage: Any, device: Any = None, non_blocking: bool = False) -> Any:
        return restore(storage.clone(), "cuda")

    @around(torch._utils, "_rebuild_tensor")
    def mark_the_rest(original: Any, *args: Any) -> Any:
        tensor = original(*args)
        mark_new(tensor, gpu.new_mark(False, Source.LOADED))
        return tensor

    @around(torch.optim.Optimizer, "load_state_dict")
    def mark_state(original: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        mark = gpu.new_mark(False, Source.OPTIMIZER)
        for tensor in tensors_within(optimizer.state):
            if not on_device(tensor):
                set_mark(tensor, mark)

    torch.serialization.register_package(1, tag, restore)
    replace(torch.UntypedStorage, cuda=move)


def _install_sharing() -> None:
    """A tensor that is sent to another process stays on its side."""

    def reduce(storage: Any) -> Any:
        rebuild, arguments = reductions.reduce_storage(storage)  # type: ignore[no-untyped-call]
        return (_receive, (rebuild, arguments)) if on_device(storage) else (rebuild, arguments)

    ForkingPickler.register(torch.UntypedStorage, reduce)

    @around(torch.storage.TypedStorage, "_new_shared")
    def share_on_host(original: Any, storage: Any, size: int, *, device: Any = None) -> Any:
        return original(storage, size, device="cpu")  # a worker collates into this


def _receive(rebuild: Any, arguments: Any) -> Any:
    storage = rebuild(*arguments)
    set_mark(storage, Mark(True, (Origin(Source.MOVED, Trail((), None)),)))
    return storage


def _install_loaders(gpu: Gpu) -> None:
    """A batch's origin is its loader, wherever the dataset made the samples."""
    built: Any = WeakIdKeyDictionary()

    @around(DataLoader, "__init__")
    def remember(original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        built[loader] = gpu.stack.trail(depth=1)
        original(loader, *args, **kwargs)

    @around(dataloader._BaseDataLoaderIter, "__init__")
    def hand_down(original: Any, iterator: Any, loader: Any) -> None:
        built[iterator] = built.get(loader)
        original(iterator, loader)

    @around(dataloader._BaseDataLoaderIter, "__next__")
    def mark_batch(original: Any, iterator: Any) -> Any:
        batch = original(iterator)
        origins = (
            gpu.new_mark(False, Source.BATCH).origins[0]._replace(loader=built.get(iterator)),
        )
        for tensor in tensors_within(batch):
            if not on_device(tensor):
                set_mark(tensor, Mark(False, origins, iterator._pin_memory))
        return batch
