"""Searching a graph that may have cycles, such as that of definitions or of callers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def reachable(
    roots: Iterable[Item], successors: Callable[[Item], Iterable[Item]]
) -> Iterator[Item]:
    """The roots and all that they lead to, breadth first, each once."""
    seen = set(queue := list(dict.fromkeys(roots)))
    for item in queue:
        yield item
        queue += (fresh := [new for new in dict.fromkeys(successors(item)) if new not in seen])
        seen.update(fresh)
