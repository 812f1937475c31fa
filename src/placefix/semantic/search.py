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
        for new in successors(item):
            if new not in seen:
                seen.add(new)
                queue.append(new)


def successors_first(
    roots: Iterable[Item], successors: Callable[[Item], Iterable[Item]]
) -> list[Item]:
    """The roots and all that they lead to, each after its successors unless they form a cycle."""
    order: list[Item] = []
    seen: set[Item] = set()
    stack = [(root, False) for root in reversed([*roots])]
    while stack:
        item, is_finished = stack.pop()
        if is_finished:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            stack += [(item, True), *((new, False) for new in successors(item))]
    return order
