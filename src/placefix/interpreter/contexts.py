"""Where the interpreter was when it saw something: in which run, call and statement."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from placefix.interpreter.definitions import Function, Namespace, Variables
from placefix.interpreter.places import Symbol
from placefix.interpreter.values import Branch, Value
from placefix.source.file import SourceFile

CLOCK = count()  # orders snapshots, stores to attributes and moves of models


@dataclass(frozen=True, eq=False, slots=True)
class Run:
    """One walk from an entry point: a file's top level, or a function with unknown arguments."""

    module: Namespace
    entry: Function | None
    is_program: bool  # so it follows every call, not only those whose arguments bear on devices
    symbols: dict[str, Symbol] = field(default_factory=dict)  # of the entry's parameters
    need_cuda: set[Function] = field(default_factory=set)  # call `.cuda()` without asking
    gpu_checks: set[ast.stmt] = field(default_factory=set)  # ask for one, or call code that does

    @property
    def has_unseen_callers(self) -> bool:
        """Whether it starts at a library's function, even if others in that file train."""
        is_library = self.module.role.is_in_package and not self.module.role.is_started
        return not self.is_program or (self.entry is not None and is_library)


@dataclass(frozen=True, eq=False, slots=True)
class Context:
    """One call within a run."""

    run: Run
    module: Namespace
    function: Function | None = None
    caller: Context | None = None
    receiver: Value | None = None

    def stack(self) -> Iterator[Context]:
        """This call and its callers, innermost first."""
        context: Context | None = self
        while context is not None:
            yield context
            context = context.caller

    def is_building(self, instance: Value) -> bool:
        """Whether this call is made, however indirectly, by that object's `__init__`."""
        return any(call.receiver is instance and call.is_initialising for call in self.stack())

    @property
    def is_initialising(self) -> bool:
        """Whether it is an `__init__`, or a method that the `__init__` calls."""
        for context in self.stack():
            if context.receiver is not self.receiver or context.function is None:
                break
            if context.function.name == "__init__":
                return True
        return False


@dataclass(frozen=True, eq=False, slots=True)
class Snapshot:
    """What was visible at one point: the raw material for naming a device there."""

    context: Context
    statement: ast.stmt
    branch: Branch
    variables: Variables
    globals: Variables | None  # at the time of the call, where that is known
    time: int

    @property
    def file(self) -> SourceFile:
        return self.context.module.file

    @property
    def function(self) -> Function | None:
        return self.context.function

    @property
    def run(self) -> Run:
        return self.context.run
