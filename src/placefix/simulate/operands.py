"""Reports what expressions evaluate to. `verify --fix` puts the calls into a copy of the code."""

from __future__ import annotations

import builtins
from collections import UserDict
from typing import Any, TypeVar

import torch

from .blame import weights
from .log import Log
from .marks import mark_of
from .protocol import PROBE, Container, Leaf, Operand, Position

T = TypeVar("T")


def install(log: Log) -> None:
    seen: set[Operand] = set()

    def probe(number: int, value: T) -> T:
        with torch._C.DisableTorchFunction():
            operand = _describe(number, value)
        if operand not in seen:
            seen.add(operand)
            log.add(operand)
        return value

    setattr(builtins, PROBE, probe)


def _describe(number: int, value: Any) -> Operand:
    container, items = Container.NONE, [value]
    if type(value) is list and value and all(type(row) is list for row in value):
        container, items = Container.ROWS, [item for row in value for item in row]
    elif type(value) in (list, tuple):
        container, items = Container(type(value).__name__), list(value)
    elif isinstance(value, (dict, UserDict)):
        container = Container.DICT if type(value) is dict else Container.MAPPING
        items = list(value.values())
    tensors = [one for one in items if isinstance(one, torch.Tensor)]
    held = list(weights(value)) if isinstance(value, torch.nn.Module) else tensors
    marks = [mark for mark in map(mark_of, held) if mark]
    origins = (origin for mark in marks if not mark.on_device for origin in mark.origins)
    calls = (origin.trail.innermost() for origin in origins)
    return Operand(
        number,
        container,
        tuple(sorted(set(map(_leaf, items)))),
        on_device=any(mark.on_device for mark in marks),
        on_host=not all(mark.on_device for mark in marks),
        has_graph=any(tensor.requires_grad for tensor in tensors),
        host_origins=tuple(sorted({Position(call.path, call.line) for call in calls if call})),
    )


def _leaf(value: Any) -> Leaf:
    if isinstance(value, torch.Tensor):
        return Leaf.ARRAY if value.dim() else Leaf.SCALAR
    if isinstance(value, torch.nn.Module):
        return Leaf.MODULE
    return Leaf.NUMBER if isinstance(value, (int, float)) else Leaf.OTHER
