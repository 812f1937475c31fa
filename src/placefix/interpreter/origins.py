"""Origins: the points that a host value comes from or passes, each a place to repair it.

They form a graph. Each belongs to the run that made it, and points only upstream, at its `sources`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import Context, Snapshot
from placefix.interpreter.definitions import Namespace
from placefix.interpreter.places import Host, Place, device_roots
from placefix.interpreter.proofs import was_ever_a_tensor
from placefix.interpreter.values import Branch, Mapping, Placed, Value, has_shape
from placefix.model.changes import ContainerKind
from placefix.semantic.search import reachable


@dataclass(slots=True)
class Usage:
    """What the program goes on to do with a host value."""

    needs_host: bool = False
    escapes: frozenset[ast.stmt | None] = frozenset()  # at these points, into unseen code
    gets_gradient: bool = False  # by `requires_grad`; a moved copy would be no leaf
    written_at: int = -1  # last, in place, which a moved copy would not share; by the `CLOCK`
    is_differentiated: bool = False  # by `autograd.grad`, for which a new copy is in no graph
    is_filled_in_a_loop: bool = False  # by subscripts
    holds_results: bool = False  # that such a loop computes
    is_filled_in_evaluation: bool = False  # by such a loop, without gradients
    is_copied_into: bool = False  # by `copy_`, which is how data crosses between devices
    has_device_sibling: bool = False  # which another path gives in its place
    is_returned: bool = False  # by the function at which its run starts
    is_moved: bool = False
    moves_in_place: bool = False  # as a parameter of a model, or through its `.data`
    has_failed: bool = False  # it has met a device that the program chose
    is_replaced: bool = False  # by a device tensor, on a loop's next pass
    fetches: frozenset[tuple[Namespace, ast.expr]] = frozenset()  # `.cpu()`, which copies nothing
    is_tested: bool = False  # by a condition, which is fast only on the host
    is_scalar_operand: bool = False  # which arithmetic takes from the host
    is_random: bool = False  # its device picks the stream that random numbers are drawn from

    @property
    def is_written(self) -> bool:
        return self.written_at >= 0


@dataclass(frozen=True, slots=True)
class DiscardedMove:
    """`x.to(device)`, as a statement."""

    call: ast.expr
    receiver: ast.expr
    siblings: ast.Tuple | None  # as in `x.to(device), y.to(device)`
    snapshot: Snapshot
    casts: bool  # as `y.to(x)` does
    is_of_original: bool  # and not of a loop variable that stands for it


@dataclass(eq=False, slots=True)
class Origin(Host):
    node: ast.expr
    snapshot: Snapshot
    sources: list[Origin] = field(default_factory=list)
    # Those that it was combined with, and so moves with, and the outermost branch that did that.
    partners: dict[Origin, Branch] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    is_whole: bool = True  # `node` is the value itself, not a container that holds it
    is_fallback: bool = False  # on the side of an `if` that has no GPU
    has_parts: bool = False  # that can be moved one by one, like the items of a batch
    belongs_with: Placed | None = None  # a device tensor that gives it its dtype, or fills it
    discarded_move: DiscardedMove | None = None

    @property
    def context(self) -> Context:
        return self.snapshot.context

    @property
    def needs_a_leaf(self) -> bool:
        """Whether it gets a gradient of its own, which a moved copy would not."""
        return self.usage.gets_gradient or (isinstance(self, Creation) and self.needs_gradient)

    @property
    def is_moved_piecemeal(self) -> bool:
        """Whether the program keeps it on the host, and moves copies."""
        return self.usage.is_moved and not self.usage.is_replaced

    def upstream(self) -> Iterator[Origin]:
        """Itself, and all that it comes from."""
        roots: list[Origin] = [self]
        return reachable(roots, lambda origin: origin.sources)

    @property
    def is_from_a_side_path(self) -> bool:
        """Whether it is on the host only if a helper ignores its device. The slip is in there."""
        return any(isinstance(one, Result) and one.ignores_its_device for one in self.upstream())

    def beginnings(self) -> list[Origin]:
        return [origin for origin in self.upstream() if not origin.sources]

    def note_move(self) -> None:
        for origin in data_of((self,)):
            origin.usage.is_moved = True

    def add_partners(self, others: Iterable[Origin], branch: Branch) -> None:
        for other in (one for one in others if one is not self):
            self.partners[other] = min(self.partners.get(other, branch), branch, key=len)


@dataclass(eq=False, slots=True)
class Creation(Origin):
    """A call that makes a host tensor."""

    needs_gradient: bool = False  # `.to()` would return a copy that gets no `.grad`
    is_empty: bool = False
    shares_memory: bool = False  # with the array that it is made from


@dataclass(eq=False, slots=True)
class Factory(Creation):
    """One that accepts `device=`."""

    rank: int | None = None
    is_from_data: bool = False  # rather than from sizes
    takes_a_dtype: bool = False  # from a tensor that may be on a device


@dataclass(eq=False, slots=True)
class Conversion(Creation):
    """One that does not: `from_numpy`, `FloatTensor`, `torch.load`."""

    dtype: str | None = None  # all that a `.type(torch.LongTensor)` on a device tensor meant


@dataclass(eq=False, slots=True)
class Deliberate(Creation):
    """One that asks for the host: `.cpu()`, `device="cpu"`, pinned memory."""


@dataclass(eq=False, slots=True)
class Unpacked(Origin):
    """One of several values that came together, as in `x, y = load()`."""

    variable: str | None = None  # that it is unpacked into
    value: Placed | None = None


@dataclass(eq=False, slots=True)
class Part(Unpacked):
    """An item of a batch or of a loaded file."""

    has_parts: bool = True

    @property
    def is_of_a_tensor(self) -> bool:
        """Whether it was, or lay in, one value with a `.to()` of its own before it got here."""
        held = (one for one in self.upstream() if isinstance(one, Part | Assigned))
        earlier = (one.value for one in held if one is not self)
        return any(has_shape(value) or was_ever_a_tensor(value) for value in earlier)


@dataclass(eq=False, slots=True)
class ListedPart(Part):
    """An item of a batch that is a list of tensors, such as the boxes of each picture."""

    dicts: tuple[Mapping, ...] = ()  # that it holds them in, as the targets of a detector do
    is_tuple: bool = False


@dataclass(eq=False, slots=True)
class Follower(Origin):
    """A new tensor that is made wherever a batch is: `zeros_like(x)`, `mask.type_as(x)`."""

    is_whole: bool = False


@dataclass(eq=False, slots=True)
class Assigned(Origin):
    """What a program makes of host data and names, as in `x = batch[:, 0].float()`."""

    value: Placed | None = None


@dataclass(eq=False, slots=True)
class Argument(Origin):
    """A host value that is passed to one of the project's functions."""


@dataclass(eq=False, slots=True, kw_only=True)
class ListedArgument(Argument):
    """A list, tuple or dict of tensors that is passed to a model, and that moves item by item."""

    container: ContainerKind


@dataclass(eq=False, slots=True)
class Result(Origin):
    """A call of one of the project's functions that returns a host value."""

    arguments: dict[str, Place] = field(default_factory=dict)  # if a summary answered the call
    is_indirect: bool = False  # `node` only hands the function on, as `map(f, xs)` does
    ignores_its_device: bool = False  # the call is given a device, which its other paths do use


@dataclass(eq=False, slots=True)
class Merge(Origin):
    """Stands for many origins that were combined, which keeps a place short."""

    is_whole: bool = False


def origins_of(place: Place) -> list[Origin]:
    return [root for root in place if isinstance(root, Origin)]


def data_of(place: Place) -> list[Origin]:
    """Its origins, what each mere assignment was made from, and the list that each item is in."""

    def wholes(origin: Origin) -> list[Origin]:
        is_same = isinstance(origin, Assigned)
        return [one for one in origin.sources if is_same or isinstance(one, ListedPart)]

    return list(reachable(origins_of(place), wholes))


def history_of(place: Place) -> list[Origin]:
    """All the points that the host values behind a place have passed."""
    return [earlier for origin in origins_of(place) for earlier in origin.upstream()]


def beginnings_of(place: Place) -> list[Origin]:
    """Where the host values behind a place were first made."""
    return [origin for origin in history_of(place) if not origin.sources]


def was_sent_to_host(place: Place) -> bool:
    return any(isinstance(start, Deliberate) for start in beginnings_of(place))


def origins_in(value: Value) -> Iterator[Origin]:
    for leaf in leaves(value):
        if isinstance(leaf, Placed):
            yield from origins_of(leaf.place)


def is_empty(origin: Origin) -> bool:
    """Whether it is a placeholder without elements, such as `torch.tensor([])`."""
    return isinstance(origin, Creation) and origin.is_empty


def has_parts(place: Place) -> bool:
    """Whether this is, or lies in, a batch, a tokenizer's output or a loaded file."""
    origins = origins_of(place)
    is_alike = len(origins) == 1 or not any(
        isinstance(one, Part | Assigned | Argument) for one in origins
    )
    return bool(origins) and is_alike and all(origin.has_parts for origin in origins)


def through(origin: Origin, place: Place) -> Place:
    """Let the host roots of `place` pass through `origin`."""
    for source in origins_of(place):
        if source is not origin and source not in origin.sources:
            origin.sources.append(source)
            origin.has_parts |= source.has_parts and isinstance(
                origin, Assigned | Argument | Result
            )
            origin.usage.is_moved |= source.usage.is_moved and len(place) > 1
    return (*device_roots(place), origin)
