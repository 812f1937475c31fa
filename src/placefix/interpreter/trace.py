"""A record of what the interpreter saw at each node. Keeping one changes nothing in a run."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.definitions import Function
from placefix.interpreter.values import Value


@dataclass
class Trace:
    """Every value that each node had, in every context in which it was reached.

    Expressions have their values, and assignment targets and parameters those bound to them. In
    a method call, `call.func.value` has the receiver.
    """

    watched: Container[ast.stmt] | None = None  # if only some statements get snapshots
    values: dict[ast.AST, list[Value]] = field(default_factory=lambda: defaultdict(list))
    callees: dict[ast.AST, list[Function]] = field(default_factory=lambda: defaultdict(list))
    snapshots: dict[ast.stmt, list[Snapshot]] = field(default_factory=lambda: defaultdict(list))

    def watches(self, statement: ast.stmt) -> bool:
        return self.watched is None or statement in self.watched

    def absorb(self, other: Trace) -> None:
        for node, values in other.values.items():
            self.values[node] += values
        for node, functions in other.callees.items():
            self.callees[node] += [f for f in functions if f not in self.callees[node]]
        for statement, snapshots in other.snapshots.items():
            self.snapshots[statement] += snapshots

    def fill_in(self, other: Trace) -> None:
        """Take from a less precise trace only what no other has reached."""
        for node, values in other.values.items():
            self.values.setdefault(node, values)
        for node, functions in other.callees.items():
            self.callees.setdefault(node, functions)
        for statement, snapshots in other.snapshots.items():
            self.snapshots.setdefault(statement, snapshots)
