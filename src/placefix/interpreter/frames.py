"""The state of one function call, or of one module body, as the analysis steps through it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from placefix.interpreter.contents import map_leaves, origins_in
from placefix.interpreter.places import Origin, OriginKind, Place
from placefix.interpreter.proofs import settled
from placefix.interpreter.values import Function, Instance, Placed, Value
from placefix.source.file import SourceFile

if TYPE_CHECKING:
    from placefix.interpreter.facts import Observations
    from placefix.interpreter.modules import Module

# The conditional branches around a point, outermost first. Code that ran in a block also ran,
# or will, whenever a block that extends it runs.
Branch = tuple[int, ...]
Variables = dict[str, Value]

CLOCK = count()  # orders the scopes and the moves of modules
_NO_STATEMENT = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)


class Run:
    """One walk from an entry point: a module's body, or a function with unknown arguments."""

    __slots__ = (
        "calls",
        "default_place",
        "entry",
        "is_program",
        "module",
        "observations",
        "saved",
        "steps",
        "trace",
    )

    def __init__(self, module: Module, entry: Function | None) -> None:
        self.module, self.entry = module, entry
        self.observations: Observations = module.observations
        self.trace = module.observations.trace_for(entry)
        self.default_place: Place | None = None  # after `torch.set_default_device`
        # A program follows every call, not only those whose arguments tell something.
        self.is_program = entry is None and module.is_program
        self.saved: dict[object, Value] = {}  # what it gave to `torch.save`, by file
        self.steps = 0
        self.calls: dict[ast.AST, int] = {}


class Frame:
    __slots__ = (
        "block",
        "caller",
        "depth",
        "dtype_source",
        "exits",
        "function",
        "is_live",
        "is_muted",
        "is_repeating",
        "is_selective",
        "last_tensor_update",
        "leaves_device",
        "loop_names",
        "module",
        "nested",
        "no_grad",
        "origins",
        "outer_names",
        "receiver",
        "returned",
        "run",
        "statement",
        "variables",
        "yielded",
    )

    def __init__(
        self, run: Run, module: Module, function: Function | None, caller: Frame | None = None
    ) -> None:
        self.run, self.module, self.function, self.caller = run, module, function, caller
        self.variables: Variables = {}
        self.outer_names: frozenset[str] = frozenset()  # declared `global` or `nonlocal`
        self.receiver: Value | None = None
        self.statement: ast.stmt = _NO_STATEMENT
        self.is_live = True  # False after a `return`, `raise`, `break` or `continue`
        self.exits: list[Variables] = []  # the states that left the current loop body early
        self.returned: list[tuple[Value, ast.expr | None, Snapshot | None]] = []
        self.yielded: Value | None = None
        self.is_selective = False  # under a condition that may pick some items and not others
        self.last_tensor_update: ast.expr | None = None  # the `t` of the latest `total += t`
        self.loop_names: tuple[str, ...] = ()
        self.dtype_source: tuple[Placed, ast.expr] | None = None  # the `x` of the latest `x.dtype`
        self.leaves_device = False  # it calls `.cpu()` or `.numpy()`, so it means to work there
        self.nested: list[Function] = []
        self.origins: dict[tuple[ast.AST, object], Origin] = {}
        self.block: Branch = caller.block if caller else ()
        self.depth: int = caller.depth + 1 if caller else 0
        self.no_grad: bool = caller.no_grad if caller else False
        self.is_repeating: bool = caller.is_repeating if caller else False
        # In a branch that may be the program's CPU path, nothing counts as a mismatch.
        self.is_muted: bool = caller.is_muted if caller else False

    @property
    def file(self) -> SourceFile:
        return self.module.file

    @property
    def is_in_model(self) -> bool:
        return type(self.receiver) is Instance and self.receiver.is_module

    @property
    def is_unconditional(self) -> bool:
        """Whether every call of the function gets this far."""
        return self.block == (self.caller.block if self.caller else ())

    def stack(self) -> Iterator[Frame]:
        """This frame and its callers, innermost first."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.caller

    def snapshot(self) -> Snapshot:
        outer = self.function.closure if self.function else None
        if self.function is not None:
            self.function.is_cited = True
        return Snapshot(
            self,
            self.statement,
            self.block,
            {**outer.variables, **self.variables} if outer else dict(self.variables),
            self.module.data() if self.function and not self.run.entry else None,
            next(CLOCK),
        )

    def give_back(self, value: Value, node: ast.expr | None) -> None:
        is_telling = self.caller is None and next(origins_in(value), None) is not None
        value = map_leaves(value, lambda leaf, _: settled(leaf, self.block))
        self.returned.append((value, node, self.snapshot() if is_telling else None))

    def origin(self, step: OriginKind, node: ast.expr, key: object = None) -> Origin:
        """The origin at `node`, which stays the same on every pass through a loop."""
        origin = self.origins.get((node, (step, key)))
        if origin is None:
            origin = self.origins[node, (step, key)] = self.new_origin(step, node)
        return origin

    def new_origin(self, step: OriginKind, node: ast.expr) -> Origin:
        origin = Origin(step, node, self.snapshot())
        origin.moved = self.is_muted and step is not OriginKind.MODULE
        self.run.observations.origins.append(origin)
        return origin

    def passing(self, step: OriginKind, node: ast.expr, place: Place, key: object = None) -> Place:
        """Let the host roots of `place` pass through a new origin at `node`."""
        origin = self.origin(step, node, key)
        for source in place:
            if type(source) is Origin and source is not origin and source not in origin.sources:
                origin.sources.append(source)
                source.uses.append(origin)
                origin.holds_parts |= source.holds_parts and step is OriginKind.ARGUMENT
                origin.moved |= source.moved and len(place) > 1
        return (*(root for root in place if type(root) is not Origin), origin)


@dataclass(eq=False, slots=True)
class Snapshot:
    """What was visible at one point: the raw material for naming a device there."""

    frame: Frame
    statement: ast.stmt
    block: Branch
    variables: Variables
    globals: Variables | None  # at the time of the call, where that is known
    time: int

    @property
    def file(self) -> SourceFile:
        return self.frame.module.file
