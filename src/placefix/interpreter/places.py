"""Where a value lives.

A place is a tuple of roots. Two places that share a root are one device; the empty place is
unknown. A place that holds origins beside other roots is on the host along some path only.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from placefix.interpreter.facts import DiscardedMove
    from placefix.interpreter.frames import Snapshot
    from placefix.interpreter.values import Instance, Loader, Placed, Value


class Accelerator:
    """A device that the program names, such as `"cuda"` or `torch_xla.device()`."""

    __slots__ = ("backend", "literal", "used")

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.used = False  # something was put there, so it is not just a string
        self.literal: str | None = None  # its code, if used unconditionally; "" for `.cuda()`


class Symbol:
    """Wherever some value from outside is: a parameter, `self`, an item of either."""

    __slots__ = ("chosen", "needs_host", "peers")

    def __init__(self) -> None:
        self.chosen = False  # the value is itself a device, which the program moves things to
        self.needs_host = False  # `.numpy()` is called on it, so the code is meant for the host
        self.peers: Place = ()  # roots that it was combined with, so they are one device


class OriginKind(Enum):
    """How a host value came to be, or the boundary that it crossed."""

    FACTORY = auto()  # a call that accepts `device=`
    CONVERSION = auto()  # a call that does not: `from_numpy`, `FloatTensor`, `torch.load`
    DELIBERATE = auto()  # `.cpu()`, `device="cpu"`, pinned memory
    MODULE = auto()  # a module that was built and not moved
    BATCH = auto()  # what a DataLoader yields
    PART = auto()  # an item of a batch or of a loaded file
    RESULT = auto()  # returned from a call
    ARGUMENT = auto()  # passed to a call
    ATTRIBUTE = auto()  # stored on an object


class Origin:
    """A point in the source that a host value comes from or passes: a place to repair it.

    Origins form a graph, from `sources` upstream to `uses` downstream, and collect what the
    program goes on to do with the value.
    """

    __slots__ = (
        "arguments",
        "discarded_move",
        "dtype",
        "escapes",
        "follows",
        "holds_parts",
        "is_distribution",
        "is_from_data",
        "is_leaf_for_gradients",
        "is_only_a_number",
        "is_placeholder",
        "is_random",
        "is_whole",
        "loader",
        "moved",
        "name",
        "needs_host",
        "node",
        "owner",
        "partners",
        "rank",
        "snapshot",
        "sources",
        "steers",
        "step",
        "tensor_arguments",
        "uses",
    )

    def __init__(self, step: OriginKind, node: ast.expr, snapshot: Snapshot) -> None:
        self.step, self.node, self.snapshot = step, node, snapshot
        self.sources: list[Origin] = []
        self.uses: list[Origin] = []
        self.partners: list[Origin] = []  # host values that must follow if this one moves
        self.is_whole = True  # `node` is the value itself, not a container that holds it
        self.holds_parts = step in (
            OriginKind.BATCH,
            OriginKind.PART,
        )  # whose items can be moved one by one
        self.follows: Placed | None = None  # a tensor that gives it its dtype, or fills it
        self.rank: int | None = None
        self.dtype: str | None = None  # what a `.type(torch.LongTensor)` that undoes a move meant
        self.needs_host = False
        self.escapes = False  # into code that the analysis cannot see
        self.moved = False
        self.is_leaf_for_gradients = False  # `.to()` would return a copy that gets no `.grad`
        self.is_placeholder = False  # it has no elements
        self.steers = False  # a condition reads it, which is fast only on the host
        self.is_only_a_number = False  # a scalar that arithmetic takes from the host
        self.is_distribution = self.is_from_data = self.is_random = False
        self.tensor_arguments: tuple[ast.expr, ...] = ()  # of a distribution
        self.discarded_move: DiscardedMove | None = None
        self.name: str | None = None  # the variable of a PART, the attribute of an ATTRIBUTE
        self.owner: Instance | None = None  # the MODULE, or the object that has the ATTRIBUTE
        self.loader: Loader | None = None  # of a BATCH
        self.arguments: dict[Symbol, Value] = {}  # of a RESULT: what each parameter stood for

    def upstream(self) -> Iterator[Origin]:
        return _reachable(self, "sources")

    def downstream(self) -> Iterator[Origin]:
        return _reachable(self, "uses")

    def beginnings(self) -> list[Origin]:
        return [origin for origin in self.upstream() if not origin.sources]


Root = Accelerator | Symbol | Origin
Place = tuple[Root, ...]

_MOST_DEVICE_ROOTS = 6  # keeps long chains of operations linear


def _reachable(start: Origin, direction: str) -> Iterator[Origin]:
    seen, queue = {start}, [start]
    for origin in queue:
        yield origin
        for neighbour in getattr(origin, direction):
            if neighbour not in seen:
                seen.add(neighbour)
                queue.append(neighbour)


def origins_of(place: Place) -> list[Origin]:
    return [root for root in place if type(root) is Origin]


def beginnings_of(place: Place) -> list[Origin]:
    """Where the host values behind a place were first made."""
    return [start for origin in origins_of(place) for start in origin.beginnings()]


def has_origins(place: Place) -> bool:
    return Origin in map(type, place)


def is_on_host(place: Place) -> bool:
    """Whether it is there along every path."""
    return bool(place) and not device_roots(place)


def device_roots(place: Place) -> Place:
    """The roots that are, or may be, an accelerator."""
    return tuple([root for root in place if type(root) is not Origin])


def derived_from(place: Place, *, is_peer: bool = False) -> Place:
    """A place of its own for something that came out of a value which may be on a device."""
    if not place or has_origins(place):
        return ()
    symbol = Symbol()
    symbol.peers = place[:1] if is_peer else ()
    return (symbol,)


def is_chosen(place: Place) -> bool:
    """Whether the program itself picked this device, rather than being handed a tensor on it."""
    return any(
        type(root) is Accelerator or (type(root) is Symbol and root.chosen) for root in place
    )


def union(first: Place, second: Place) -> Place:
    if first is second or not second:
        return first
    if not first:
        return second
    crowded = len(first) >= _MOST_DEVICE_ROOTS
    added = [
        root for root in second if root not in first and not (crowded and type(root) is Symbol)
    ]
    return (*first, *added) if added else first


def either(first: Place, second: Place) -> Place:
    """The place of a value that comes from one of two paths."""
    both = union(first, second)
    if not has_origins(both):
        return both
    origins, away = origins_of(both), device_roots(both)
    if not away and first and second:
        return both
    if any(origin.step is OriginKind.DELIBERATE for origin in origins):
        return ()
    # A value that is moved on one path is left on the host on the other for lack of a device.
    return (*away, *(o for o in origins if not o.moved and not o.is_placeholder))


def connect(first: Place, second: Place) -> None:
    """Note that two values were combined, which shows that they are on one device."""
    for one, other in ((first, second), (second, first)):
        if type(root := one[0]) is Symbol and other[0] not in root.peers:
            root.peers = union(root.peers, other)


def with_peers(place: Iterable[Root]) -> set[Root]:
    queue = list(place)
    seen = set(queue)
    for root in queue:
        if type(root) is Symbol:
            fresh = [peer for peer in root.peers if peer not in seen and type(peer) is not Origin]
            seen.update(fresh)
            queue += fresh
    return seen
