"""Records as JSON. Decoding follows their type annotations."""

from __future__ import annotations

import json
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from .protocol import Position

T = TypeVar("T")
_fields = cache(get_type_hints)


def encode(value: object) -> str:
    return json.dumps(value, default=vars)


def decode(kind: type[T], data: Any) -> T:
    """The record of type `kind` that the parsed JSON `data` stands for."""
    record: T = _decode(kind, data)
    return record


def _decode(kind: Any, data: Any) -> Any:
    if data is None or kind == list[float]:
        return data
    container, parts = get_origin(kind), get_args(kind)
    if container is dict:
        return {key: _decode(parts[1], value) for key, value in data.items()}
    if container in (list, tuple):
        return container(_decode(parts[0], item) for item in data)
    if container is UnionType:  # always `X | None`
        return _decode(parts[0], data)
    if kind is Position:
        return Position(*data)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _decode(_fields(kind)[name], value) for name, value in data.items()})
    return kind(data)
