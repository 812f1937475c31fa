"""Where a value lives.

A place is a tuple of roots. Two places that share a root are one device, and the empty place is
unknown. A place with both host and device roots is on the host along some paths only.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, NamedTuple


class Root:
    __slots__ = ()


class Host(Root):
    """The CPU. Each such root is an `Origin`, which also says how the value got there."""

    __slots__ = ()


class Proviso(Root):
    """No device, but a mark on a place that some runs do not reach, and stay on the host."""

    __slots__ = ()


BY_OPTION: Final = Proviso()  # even where there is a GPU
IF_AVAILABLE: Final = Proviso()
IF_LOOP_RUNS: Final = Proviso()  # the move is in a loop, which may have no passes

Conditions = frozenset[frozenset[int]]  # for each move, its run and the blocks that it may skip


class GpuIndex(NamedTuple):
    """What picks one of several GPUs, in `.to(local_rank)` or `.cuda(args.gpu)`."""

    node: ast.expr
    value: object  # that the node had
    method: str


class Use(NamedTuple):
    branch: tuple[int, ...]
    calls: tuple[object, ...]  # the contexts that lead there


class Guard(NamedTuple):
    """The test of an `if use_cuda:` or an `if args.gpu >= 0:`."""

    node: ast.expr
    operands: tuple[tuple[ast.expr, object], ...]  # all but its constants, with their values


@dataclass(eq=False, slots=True)
class Accelerator(Root):
    """A device that the program names, such as `"cuda"` or `torch_xla.device()`."""

    backend: str
    is_used: bool = False  # something was put there, so it is more than a string
    is_for_cpu_too: bool = False  # the string is "cpu" where there is none, so it is meant for use
    literal: str | None = None  # its code, if it is hard-coded; "" for `.cuda()`
    use: Use | None = None  # of the literal or the index, if that is conditional
    index: GpuIndex | None = None
    getter: object = None  # the function that the program calls for it at a move
    guard: Guard | None = None  # the one condition under which `.cuda()` runs
    checked_at: int | None = None  # when the program first falls back from it, by the `CLOCK`
    used_under: Conditions = frozenset()
    catches_up: bool = False  # data that an option may have left behind is moved to it later


@dataclass(eq=False, slots=True)
class Symbol(Root):
    """Wherever some value from outside is: a parameter, `self`, or an item of either."""

    is_chosen: bool = False  # the value is itself a device, which the program moves things to
    peers: Place = ()  # roots that it was combined with, and so shares a device with
    needs_host: bool = False  # `.numpy()` is called on it, so the code is meant for the host
    used_under: Conditions = frozenset()
    catches_up: bool = False


Place = tuple[Root, ...]


class _EitherSide(tuple[Root, ...]):
    """An unknown place that a join with a device does not settle: some path asks for the host."""


EITHER_SIDE: Place = _EitherSide()

_MOST_DEVICE_ROOTS = 6  # keeps long chains of operations linear


def may_be_on_host(place: Place) -> bool:
    for root in place:  # noqa: SIM110 (a generator takes twice as long, on the hottest path)
        if isinstance(root, Host):
            return True
    return False


def is_on_host(place: Place) -> bool:
    """Whether it is there along every path."""
    return bool(place) and not device_roots(place)


def is_off_host(place: Place) -> bool:
    """Whether it is, or may be, on an accelerator along every path."""
    return bool(place) and not may_be_on_host(place)


def device_roots(place: Place) -> Place:
    """The roots that are, or may be, an accelerator."""
    return tuple([root for root in place if not isinstance(root, Host)])


def is_chosen(place: Place) -> bool:
    """Whether the program itself picked this device, rather than being handed a tensor on it."""
    for root in place:
        if type(root) is Accelerator or (type(root) is Symbol and root.is_chosen):
            return True
    return False


def backends_of(place: Place) -> list[str]:
    """The kinds of accelerator that it may be; none if it may also be some other chosen device."""
    is_open = any(isinstance(root, Symbol) and root.is_chosen for root in place)
    return [] if is_open else sorted({r.backend for r in place if isinstance(r, Accelerator)})


def is_same_device(first: Place, second: Place) -> bool:
    """Whether they share a root, or are named accelerators of one kind."""
    peers, others = with_peers(first), with_peers(second)
    backends = backends_of(tuple(peers))
    return bool(peers & others) or (bool(backends) and backends == backends_of(tuple(others)))


def derived_from(place: Place, *, is_peer: bool = False) -> Place:
    """A new place, for something that came out of a value which may be on a device."""
    return (Symbol(peers=place[:1] if is_peer else ()),) if is_off_host(place) else ()


def without_provisos(place: Place) -> Place:
    return tuple([root for root in place if type(root) is not Proviso])


def union(first: Place, second: Place) -> Place:
    if first is second or not second:
        return first
    if not first:
        return second
    is_full = len(first) >= _MOST_DEVICE_ROOTS
    added = [
        root for root in second if root not in first and not (is_full and _adds_little(root, first))
    ]
    return (*first, *added) if added else first


def _adds_little(root: Root, place: Place) -> bool:
    """Whether it is no more than another `.cuda()` of the many that a place has."""
    if isinstance(root, Accelerator):
        return root.literal == "" and len(place) >= 2 * _MOST_DEVICE_ROOTS and is_chosen(place)
    return isinstance(root, Symbol)


def connect(first: Place, second: Place) -> None:
    """Note that two values were combined, which shows that they are on one device."""
    for one, other in ((first, second), (second, first)):
        if isinstance(root := one[0], Symbol) and other[0] not in root.peers:
            root.peers = union(root.peers, other)


def with_peers(place: Iterable[Root]) -> set[Root]:
    queue = list(place)
    seen = set(queue)
    for root in queue:
        if isinstance(root, Symbol):
            fresh = [peer for peer in device_roots(root.peers) if peer not in seen]
            seen.update(fresh)
            queue += fresh
    return seen - {BY_OPTION, IF_AVAILABLE, IF_LOOP_RUNS}
