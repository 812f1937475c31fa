"""The state of one call, or of one file's top level, as the interpreter steps through it."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol, TypeVar, cast

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contexts import CLOCK, Context, Snapshot
from placefix.interpreter.definitions import (
    Class,
    ClassKind,
    Environment,
    Function,
    Import,
    Namespace,
    Variables,
)
from placefix.interpreter.objects import Instance, Model, RunningLoop, Weights, is_in_forward
from placefix.interpreter.observations import Departure, GpuSide, Meeting, Observations
from placefix.interpreter.origins import Origin
from placefix.interpreter.places import Place, Use
from placefix.interpreter.summaries import ClassSummary, FunctionSummary
from placefix.interpreter.trace import Trace
from placefix.interpreter.values import NONE, Branch, Moment, Tensor, Unknown, Value
from placefix.model.blind_spot import BlindSpot, Obstacle
from placefix.semantic.imports import ImportedName
from placefix.semantic.scopes import identifier
from placefix.source.file import SourceFile

AnOrigin = TypeVar("AnOrigin", bound=Origin)
MakeOrigin = Callable[[ast.expr, Snapshot], AnOrigin]


class Libraries(Protocol):
    """What the overlays know. None means that they do not."""

    def call(self, frame: Frame, name: str, arguments: Arguments) -> Value | None: ...
    def call_method(
        self, frame: Frame, receiver: Instance, name: str, arguments: Arguments
    ) -> Value | None: ...
    def call_unknown(self, frame: Frame, arguments: Arguments) -> Value | None: ...
    def class_kind(self, bases: list[str]) -> ClassKind: ...


class Machine(Protocol):
    """The whole interpreter, as its parts see it."""

    libraries: Libraries
    is_exhaustive: bool  # it walks dead code too, and follows all that it can

    def function_summary(self, function: Function) -> FunctionSummary | None: ...
    def class_summary(self, cls: Class) -> ClassSummary: ...
    def resolve(self, name: Import) -> Value: ...
    def member(self, importer: Namespace, module: Namespace, name: str) -> Value | None: ...
    def member_names(self, importer: Namespace, module: Namespace) -> tuple[str, ...]: ...
    def members(self, importer: Namespace, module: Namespace) -> list[Value]: ...
    def namesakes(self, importer: Namespace, prefix: str, name: str) -> list[Value]: ...
    def starred(self, module: Namespace, stars: list[ImportedName], name: str) -> Value | None: ...
    def default_place_of(self, name: Import) -> Place | None: ...
    def observations_of(self, module: Namespace) -> Observations: ...
    def note_dependence(self, user: Namespace, used: Namespace) -> None: ...
    def note_global_write(self, writer: Namespace, owner: Namespace | Import) -> None: ...


class LoopItem(NamedTuple):
    """What a loop takes from something unknown, which may be a loader."""

    whole: Unknown
    node: ast.expr
    snapshot: Snapshot
    parts: dict[Unknown, tuple[ast.expr, Snapshot]]  # and the targets that they were unpacked into


class OptionalBlock(NamedTuple):
    """One that a run takes or skips for some reason other than its device."""

    otherwise: int | None = None  # the block that runs in its place
    is_last: bool = False  # it ends the process


@dataclass(eq=False, slots=True)
class RunState:
    """What all the frames of one run share."""

    machine: Machine
    observations: Observations
    trace: Trace | None
    default_place: Place | None = None  # after `torch.set_default_device`
    collective_place: Place = ()  # after `init_process_group("nccl")`
    possible_losses: dict[Unknown, tuple[Unknown, Meeting]] = field(default_factory=dict)
    lent: dict[Value, Origin] = field(default_factory=dict)  # containers that a model has for now
    loop_items: dict[Unknown, LoopItem] = field(default_factory=dict)  # by themselves and by part
    prepared: dict[Value, Unknown] = field(default_factory=dict)  # from parts, as `x.float()` is
    saved: dict[object, Value] = field(default_factory=dict)  # by `torch.save`, for each file
    outputs: dict[Hashable, Value] = field(default_factory=dict)  # of the calls of models
    forks: dict[int, ast.If] = field(default_factory=dict)  # by each of their two blocks
    modes: dict[int, OptionalBlock] = field(default_factory=dict)
    undecided: set[int] = field(default_factory=set)  # the blocks that a run may take or skip
    decided: set[int] = field(default_factory=set)  # by a constant, when it last came to them
    gpu_checks: set[int] = field(default_factory=set)  # those that it takes if there is a GPU
    gpu_sides: dict[Branch, GpuSide] = field(default_factory=dict)
    departures: dict[Model, Departure] = field(default_factory=dict)  # of those not back yet
    one_way: set[ast.expr] = field(default_factory=set)  # the departures that no pass undoes
    failed_calls: set[Hashable] = field(default_factory=set)  # of models that were never moved
    loops: list[RunningLoop] = field(default_factory=list)  # in all frames, outermost first
    moved_models: dict[Model, None] = field(default_factory=dict)
    parameters: list[Tensor] = field(default_factory=list)  # that moved models have handed out
    deferred: dict[Value, list[Meeting]] = field(default_factory=dict)  # by unread generators
    replaced_data: list[Meeting] = field(default_factory=list)  # which a later move may put right
    data_movers: set[Context] = field(default_factory=set)  # as in `torch.tensor(a).to(device)`
    gradient_hooks: list[tuple[Value, Tensor]] = field(default_factory=list)  # yet to run
    device_uses: int = 0
    has_ties: bool = False  # a model has taken weights or layers from one on a device
    needs_cuda: bool = False  # it has called `.cuda()` under no condition
    model_changes: int = 0  # after each of which a model may go another way
    steps: int = 0
    retypings: int = 0  # how often a stored value got another type or place
    visits: Counter[ast.AST] = field(default_factory=Counter)  # to each function


class Mode(NamedTuple):
    """What the code around a point, in its callers too, means for it."""

    no_grad: bool = False
    is_repeating: bool = False  # a loop is on its second pass
    may_be_cpu_path: bool = False  # so nothing counts as a mismatch
    is_loading: bool = False  # samples, which happens on the host even where there is a GPU
    is_selective: bool = False  # a condition may pick some items of a container and not others


class Return(NamedTuple):
    value: Value
    node: ast.expr | None
    snapshot: Snapshot | None  # only where a run's entry returns a host value


@dataclass(slots=True)
class Exits:
    """What has left a function, or the body of its current loop, so far."""

    returns: list[Return] = field(default_factory=list)
    yielded: Value | None = None
    jumps: list[Variables] = field(default_factory=list)  # at each `break` and `continue`

    def __len__(self) -> int:
        return len(self.returns) + len(self.jumps)


class FollowedCall(NamedTuple):
    node: ast.expr
    arguments: dict[ast.arg, Operand]


class Stored(NamedTuple):
    """What a branch has put in an attribute."""

    value: Value
    before: Value | None  # which it keeps on other paths, if that is known
    joined: Value
    at: Moment


@dataclass(slots=True)
class Notes:
    """What a function has declared or done so far."""

    outer_names: frozenset[str] = frozenset()  # `global` or `nonlocal`
    star_imports: list[ImportedName] = field(default_factory=list)  # that a script has run
    call: FollowedCall | None = None
    unknown_arguments: tuple[Value, ...] = ()  # of a run's entry
    optional_parameters: tuple[str, ...] = ()  # of an entry, if they are None by default
    loop_variables: tuple[str, ...] = ()
    closures: list[Function] = field(default_factory=list)
    origins: dict[tuple[ast.expr, object], Origin] = field(default_factory=dict)
    kept: dict[str, tuple[ast.expr, ast.stmt]] = field(default_factory=dict)  # in `self`, by name
    stored: dict[tuple[Instance, str], Stored] = field(default_factory=dict)
    tested_place: Place = ()  # of a host tensor whose `.is_cuda` it has asked for
    leaves_device: bool = False  # it calls `.cpu()` or `.numpy()`, so it means to work there


class Frame(Environment):
    """The interpreter's parts recurse through its abstract methods, and so need not import each
    other.
    """

    __slots__ = (
        "branch",
        "caller",
        "context",
        "entered_at",
        "exits",
        "is_live",
        "machine",
        "mode",
        "notes",
        "observations",
        "run",
        "state",
    )

    def __init__(self, state: RunState, context: Context, caller: Frame | None = None) -> None:
        super().__init__(context.function.closure if context.function else None)
        self.state, self.context, self.caller = state, context, caller
        self.run, self.machine, self.observations = context.run, state.machine, state.observations
        self.branch: Branch = caller.branch if caller else ()
        self.mode: Mode = caller.mode if caller else Mode()
        if self.mode.is_selective:
            self.mode = self.mode._replace(is_selective=False)
        self.is_live = True  # False after a `return`, `raise`, `break` or `continue`
        self.exits, self.notes, self.entered_at = Exits(), Notes(), next(CLOCK)

    @property
    def file(self) -> SourceFile:
        return self.context.module.file

    @property
    def is_in_model(self) -> bool:
        return isinstance(self.context.receiver, Model)

    @property
    def takes_only_tensors(self) -> bool:
        """A model's methods do, though one beside `forward` may take a SciPy matrix."""
        context = self.context
        is_public = context.function is not None and context.function.is_public
        may_take_one = is_public and context.module.role.uses_sparse_matrices
        return self.is_in_model and (not may_take_one or is_in_forward(context))

    @property
    def is_unconditional(self) -> bool:
        """Whether every call of the function gets this far."""
        return self.branch == (self.caller.branch if self.caller else ())

    @property
    def is_decided(self) -> bool:
        """Whether this call is sure to get this far, by what it was given."""
        return self.state.decided.issuperset(self.own_branch)

    @property
    def own_branch(self) -> Branch:
        """Without the blocks around its call."""
        return self.branch[len(self.caller.branch if self.caller else ()) :]

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...
    @abstractmethod
    def execute(self, body: list[ast.stmt]) -> None: ...
    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    def enter(self, context: Context) -> Frame:
        """The frame of a call that this one makes."""
        return type(self)(self.state, context, self)

    @contextmanager
    def on_cpu_path(self) -> Iterator[None]:
        """For code that belongs on the host."""
        outer, self.mode = self.mode, self.mode._replace(may_be_cpu_path=True)
        yield
        self.mode = outer

    @contextmanager
    def in_a_branch(self) -> Iterator[Branch]:
        """For a call that may not be made, though no `if` says so. It proves nothing outside."""
        outer, self.branch = self.branch, (*self.branch, -next(CLOCK))
        yield self.branch
        self.branch = outer

    @contextmanager
    def in_loop(self, target: ast.expr, iterable: ast.expr, source: Value) -> Iterator[RunningLoop]:
        self.state.loops.append(RunningLoop(self.context, self.branch, target, iterable, source))
        try:
            yield self.state.loops[-1]
        finally:
            self.state.loops.pop()

    def given(self, name: ast.expr | None) -> Operand:
        """What the caller has passed, if this is a parameter."""
        bound = self.notes.call.arguments if self.notes.call else {}
        found = (one for key, one in bound.items() if name and key.arg == identifier(name))
        return next(found, (NONE, None))

    def note_blind_spot(self, node: ast.expr, obstacle: Obstacle) -> None:
        if self.run.entry is None:  # a run with unknown arguments sees little anyway
            self.observations.blind_spots.add(BlindSpot(self.file.span(node), obstacle))

    def note_device_use(self) -> None:
        self.observations.use_a_device.add(self.run.entry)
        self.state.device_uses += 1

    @property
    def checks_a_program(self) -> bool:
        """Whether it follows a script for its faults, and not exhaustively as a port does."""
        return self.run.is_program and not self.machine.is_exhaustive

    def note_gpu_check(self) -> None:
        self.run.gpu_checks.update(frame.statement for frame in self.stack())

    def trace(self, node: ast.AST, value: Value) -> None:
        if self.state.trace is not None:
            self.state.trace.values[node].append(value)

    def stack(self) -> Iterator[Frame]:
        """This frame and its callers, innermost first."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.caller

    def conditional_use(self) -> Use | None:
        return Use(self.branch, tuple(self.context.stack())) if self.branch else None

    def now(self) -> Moment:
        return Moment(self.branch, self.statement, next(CLOCK))

    def snapshot(self) -> Snapshot:
        context, outer = self.context, self.enclosing
        return Snapshot(
            context,
            self.statement,
            self.branch,
            {**outer.variables, **self.variables} if outer else dict(self.variables),
            context.module.data() if context.function and not context.run.entry else None,
            next(CLOCK),
        )

    def snapshot_of(self, caller: Frame) -> Snapshot:
        """Of any frame in its stack, as that was before it made the call that leads here."""
        callee = next((one for one in self.stack() if one.caller is caller), None)
        return replace(caller.snapshot(), time=callee.entered_at) if callee else self.snapshot()

    def new_origin(self, make: MakeOrigin[AnOrigin], node: ast.expr) -> AnOrigin:
        origin = make(node, self.snapshot())
        origin.is_fallback = self.mode.may_be_cpu_path
        origin.usage.is_moved = origin.is_fallback and not isinstance(origin, Weights)
        self.observations.origins.append(origin)
        return origin

    def origin(self, make: MakeOrigin[AnOrigin], node: ast.expr, key: object = None) -> AnOrigin:
        """The origin at `node`, which stays the same on every pass through a loop."""
        key = make.func if isinstance(make, partial) else make, key
        if (node, key) not in self.notes.origins:
            self.notes.origins[node, key] = self.new_origin(make, node)
        return cast(AnOrigin, self.notes.origins[node, key])
