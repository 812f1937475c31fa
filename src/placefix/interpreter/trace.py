"""What the analysis saw at each node, for rules that need more than mismatches."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from placefix.interpreter.frames import Snapshot
from placefix.interpreter.values import External, Function, Value
from placefix.source.file import SourceFile


@dataclass
class Trace:
    """Every value that each node had, in every context in which it was reached.

    Expressions have their values, and assignment targets and parameters those bound to them. In
    a method call, `call.func.value` has the receiver. Code that only a false condition or no
    call at all reaches is covered too, with whatever can be known there.
    """

    trees: dict[SourceFile, ast.Module] = field(default_factory=dict)
    values: dict[ast.AST, list[Value]] = field(default_factory=lambda: defaultdict(list))
    callees: dict[ast.AST, list[Function]] = field(default_factory=lambda: defaultdict(list))
    snapshots: dict[ast.stmt, list[Snapshot]] = field(default_factory=lambda: defaultdict(list))

    def absorb(self, others: Iterable[Trace]) -> None:
        for other in others:
            for node, values in other.values.items():
                self.values[node] += values
            for node, functions in other.callees.items():
                self.callees[node] += [f for f in functions if f not in self.callees[node]]
            for statement, snapshots in other.snapshots.items():
                self.snapshots[statement] += snapshots

    def fill_in(self, others: Iterable[Trace]) -> None:
        """Take from less precise traces only what no other has reached."""
        for other in others:
            for node, values in other.values.items():
                self.values.setdefault(node, values)
            for node, functions in other.callees.items():
                self.callees.setdefault(node, functions)
            for statement, snapshots in other.snapshots.items():
                self.snapshots.setdefault(statement, snapshots)

    def name_of(self, node: ast.expr) -> str | None:
        """The full library name of an expression, however it was imported."""
        names = {v.name if type(v) is External else None for v in self.values.get(node, ())}
        return names.pop() if len(names) == 1 else None
