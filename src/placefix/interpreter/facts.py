"""What the analysis observes, and the view of it that rules read."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from placefix.interpreter.frames import Snapshot
from placefix.interpreter.places import Origin, OriginKind, Place, origins_of
from placefix.interpreter.trace import Trace
from placefix.interpreter.values import Function, Instance, Placed, Value

if TYPE_CHECKING:
    from placefix.interpreter.causes import Cause, Mismatch
    from placefix.interpreter.modules import Module


class Contact(Enum):
    """How a host value comes together with a device."""

    OPERAND = auto()  # both are operands
    TARGET = auto()  # the host value is updated in place
    INDEXED = auto()  # the host value is indexed by a device tensor
    WEIGHTS = auto()  # the host value is a module's weights
    HANDOFF = auto()  # both are passed to code that the analysis cannot see
    FOLLOWER = auto()  # the host value takes its dtype or its contents from a device tensor
    RESULT = auto()  # the host value is the answer to a question about device tensors


LIKELY = frozenset({Contact.HANDOFF, Contact.RESULT, Contact.FOLLOWER})


@dataclass(eq=False, slots=True)
class Meeting:
    """A host value meets one that is, or may be, on an accelerator."""

    contact: Contact
    node: ast.expr | ast.stmt
    snapshot: Snapshot
    stray: Placed
    stray_node: ast.expr | None  # None where no expression holds just that value
    other: Placed
    other_node: ast.expr | None
    place: Place  # of `other`, at the time
    module: Instance | None = None  # the outermost module not yet moved, if one is the stray
    module_place: Place = ()
    holder: Snapshot | None = None  # the outermost point at which a variable holds that module


@dataclass(frozen=True, slots=True)
class DiscardedMove:
    call: ast.expr
    receiver: ast.expr
    siblings: ast.Tuple | None  # as in `x.to(device), y.to(device)`
    snapshot: Snapshot
    is_of_original: bool  # and not of a loop variable that stands for it


class Need(Enum):
    """Why a value must be on the host."""

    NUMPY_METHOD = auto()
    HOST_LIBRARY = auto()
    LENGTHS = auto()


@dataclass(eq=False, slots=True)
class HostRead:
    """A device tensor, or a container of them, reaches code that works only on the host."""

    need: Need
    call: ast.expr  # or the subscript of an array
    node: ast.expr
    snapshot: Snapshot
    value: Value


@dataclass(eq=False, slots=True)
class LateMove:
    """A module leaves the host after an optimizer was built from its parameters."""

    call: ast.Call
    snapshot: Snapshot
    place: Place
    module: Instance
    was_idle: bool  # it has not worked on host tensors
    optimizer: Instance
    restored_in: Snapshot | None  # where the optimizer's state was loaded, if before the move


@dataclass
class Observations:
    """Everything seen on the runs that start in one file."""

    is_traced: bool
    meetings: list[Meeting] = field(default_factory=list)
    host_reads: list[HostRead] = field(default_factory=list)
    late_moves: list[LateMove] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    followed: set[Function] = field(default_factory=set)  # with the arguments of a real call
    summarised: set[tuple[Function | None, Function]] = field(default_factory=set)  # by whom
    not_always_tensors: set[tuple[Function | None, ast.expr]] = field(default_factory=set)
    traces: dict[Function | None, Trace] = field(default_factory=dict)

    def trace_for(self, entry: Function | None) -> Trace | None:
        return self.traces.setdefault(entry, Trace()) if self.is_traced else None


@dataclass
class Facts:
    meetings: list[Meeting]
    host_reads: list[HostRead]
    late_moves: list[LateMove]
    observations: list[Observations]  # of every file, named or not
    has_known_callers: set[Function]  # so what holds for unknown arguments does not matter
    named: set[Module]
    trace: Trace  # empty unless the project is traced, or imports torch_xla

    @cached_property
    def _origins_by_node(self) -> dict[ast.expr, list[Origin]]:
        found = defaultdict(list)
        for observed in self.observations:
            for origin in observed.origins:
                found[origin.node].append(origin)
        return found

    def every_context_of(self, origin: Origin) -> list[Origin]:
        """The same point in the source, as every run that reached it saw it."""
        twins = self._origins_by_node.get(origin.node, ())
        return [twin for twin in twins if twin.step is origin.step] or [origin]

    def contexts_of(self, origin: Origin) -> list[Origin]:
        """The same, without the runs on unknown arguments that real calls have replaced."""
        twins = self.every_context_of(origin)
        return [
            t
            for t in twins
            if t is origin or t.snapshot.frame.run.entry not in self.has_known_callers
        ]

    def may_be_other_than_tensor(self, read: HostRead) -> bool:
        """Whether another call of the same function hands numpy an array or a list there."""
        return read.snapshot.frame.caller is not None and read.node in self._not_always_tensors

    @cached_property
    def _not_always_tensors(self) -> set[ast.expr]:
        seen = (pair for observed in self.observations for pair in observed.not_always_tensors)
        return {node for entry, node in seen if entry not in self.has_known_callers}

    def may_lack_a_device(self, snapshot: Snapshot, node: ast.expr, place: Place) -> bool:
        """Whether another call of the function can make `node` a number, an array or None."""
        frame, function = snapshot.frame, snapshot.frame.function
        history = (o for origin in origins_of(place) for o in origin.upstream())
        given = [
            o for o in history if o.step is OriginKind.ARGUMENT and o.snapshot.frame is frame.caller
        ]
        if function is None or not given:
            return False
        is_private = function in self.has_known_callers and not function.name.endswith("__")
        if not frame.run.is_program and not is_private:
            return True
        name, is_guarded = getattr(node, "id", None), snapshot.block != given[0].snapshot.block
        return name in function.given_others or (name in function.given_none and not is_guarded)

    def is_named(self, module: Module) -> bool:
        return module in self.named

    @cached_property
    def method_counts(self) -> Counter[str]:
        return Counter(f.name for module in self.named for f in module.functions if f.owner)

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        from placefix.interpreter.causes import diagnose

        return diagnose(self.meetings)

    @cached_property
    def mismatches_at(self) -> dict[ast.expr, list[Mismatch]]:
        found = defaultdict(list)
        for mismatch in self.mismatches:
            found[mismatch.culprit.node].append(mismatch)
        return found

    def caused_by(self, cause: Cause) -> Iterator[Mismatch]:
        return (mismatch for mismatch in self.mismatches if mismatch.cause is cause)
