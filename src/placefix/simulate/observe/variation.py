"""Finds the shape or the constant that makes XLA compile one line again and again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor

from ..events import Variation
from ..stack import Site

# XLA passes their numbers to the graph as data.
ARITHMETIC = frozenset(
    """add sub rsub mul div rdiv truediv rtruediv floordiv neg lt le gt ge eq ne radd rmul iadd isub
    imul itruediv addcmul addcdiv lerp fill tensor as_tensor""".split()  # noqa: SIM905
)


class Operation(NamedTuple):
    """A traced call, as far as it decides the graph."""

    site: Site | None
    name: str
    shapes: tuple[tuple[int, ...], ...]
    constants: tuple[str, ...]

    @classmethod
    def of(cls, site: Site | None, name: str, arguments: tuple[Any, ...]) -> Operation:
        leaves = list(_leaves(arguments))
        shapes = tuple(tuple(one.shape) for one in leaves if isinstance(one, Tensor))
        constants = () if name.strip("_") in ARITHMETIC else filter(None, map(_constant, leaves))
        return cls(site, name, shapes, tuple(constants))


def _leaves(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _leaves(value)
        else:
            yield value


def _constant(value: Any) -> str:
    if isinstance(value, slice):
        ends = (value.start, value.stop)
        return ":".join(str(end) if isinstance(end, int) else "" for end in ends)
    return str(value) if type(value) is int else ""


def variation(before: list[Operation], now: list[Operation]) -> Variation:
    """The first difference between the operations of two graphs."""
    for old, new in zip(before, now, strict=False):
        if old == new:
            continue
        position = new.site.position() if new.site else None
        name = "indexing" if new.name in ("__getitem__", "__setitem__") else f"`{new.name}`"
        if old[:2] != new[:2]:
            return Variation("the program takes another path from one graph to the next", position)
        if len(old.shapes) != len(new.shapes):
            change = f"{len(old.shapes)} tensors, then {len(new.shapes)}"
        elif old.shapes != new.shapes:
            one, other = next(p for p in zip(old.shapes, new.shapes, strict=True) if p[0] != p[1])
            change = f"the shape {list(one)}, then {list(other)}"
        else:
            change = f"the constant {', '.join(old.constants)}, then {', '.join(new.constants)}"
        return Variation(f"{name} gets {change}", position)
    if len(before) != len(now):
        return Variation(f"the graph has {len(before)} operations, then {len(now)}", None)
    return Variation("the operations are the same, but they are given other tensors", None)
