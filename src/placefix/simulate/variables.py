"""What the variables of a running function hold, as far as a repair can use it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

import torch

from .gpu import Gpu
from .marks import on_device
from .protocol import Role

DEEPEST_PATH = 2
IsStray = Callable[[Any], bool]


def roles_in(gpu: Gpu, frame: FrameType, is_stray: IsStray) -> dict[str, Role]:
    """By their code, such as `x` or `self.mask`. No property or other user code is run."""
    code = frame.f_code
    values = {name: frame.f_globals[name] for name in code.co_names if name in frame.f_globals}
    values.update(frame.f_locals)
    words = {*code.co_names, *(word for word in code.co_consts if isinstance(word, str))}
    roles, weights = {}, {}
    for name in filter(str.isidentifier, values):
        for path, value in _paths(name, values[name], words, DEEPEST_PATH):
            if role := _role(gpu, value, is_stray):
                roles[path] = role
            elif isinstance(value, torch.nn.Module) and on_device(next(value.parameters(), None)):
                weights[f"next({path}.parameters())"] = Role.TENSOR
    return {**roles, **weights}


def _paths(path: str, value: Any, words: set[str], depth: int) -> Iterator[tuple[str, Any]]:
    yield path, value
    if depth == 0 or isinstance(value, (torch.Tensor, type, type(torch))):
        return
    if type(value) is dict:
        parts = {f"[{word!r}]": value[word] for word in sorted(words) if word in value}
    else:
        attributes = _attributes(value)
        parts = {f".{word}": attributes[word] for word in sorted(words) if word in attributes}
    for suffix, part in parts.items():
        yield from _paths(path + suffix, part, words, depth - 1)


def _attributes(value: Any) -> Mapping[str, Any]:
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    registered = (own.get(kind, {}) for kind in ("_parameters", "_buffers", "_modules"))
    is_module = isinstance(value, torch.nn.Module)
    return {**own, **{k: v for table in registered for k, v in table.items()}} if is_module else own


def _role(gpu: Gpu, value: Any, is_stray: IsStray) -> Role | None:
    if isinstance(value, (torch.Tensor, torch.nn.Module)) and is_stray(value):
        return Role.STRAY
    if isinstance(value, torch.Tensor):
        return Role.TENSOR if on_device(value) else None
    if isinstance(value, (torch.device, str)):
        return Role.DEVICE if str(value) in (gpu.device.type, str(gpu.device)) else None
    is_list = type(value) in (list, tuple) and all(isinstance(one, torch.Tensor) for one in value)
    return Role.STRAYS if is_list and any(map(is_stray, value)) else None
