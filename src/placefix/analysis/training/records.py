"""Records: statements that only put a step's numbers into an object, for use after the loop."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.analysis.training.collections import interruptions
from placefix.analysis.training.loops import StepLoop, exits, loop_around
from placefix.analysis.training.program import Program, method_of
from placefix.analysis.training.reads import reads, reads_in
from placefix.analysis.training.reports import channel
from placefix.analysis.training.work import reach

_PURE = ("builtins.", "math.", "numpy.", "collections.")
_OF_CONTAINERS = {"append", "extend", "get", "item", "items", "pop", "popleft", "setdefault"}


@dataclass(frozen=True)
class Record:
    statement: ast.Expr | ast.AugAssign
    loop: StepLoop
    interruptions: list[ast.stmt]  # where the loop looks at the object


def records(program: Program) -> Iterator[Record]:
    for statement in dict.fromkeys(map(program.statement_of, reads(program))):
        loop = loop_around(program, statement)
        into = _destination(program, statement)
        if not (loop and into and isinstance(statement, ast.Expr | ast.AugAssign)):
            continue
        is_left = any(isinstance(early, ast.Return) for early in exits(program, loop.node))
        if is_left or any(r.form != "number" for r in reads_in(program, ast.walk(statement))):
            continue
        if (places := interruptions(program, statement, into, loop)) is not None:
            yield Record(statement, loop, places)


def _destination(program: Program, statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.AugAssign(ast.Subscript(into)):
            return into
        case ast.Expr(ast.Call(ast.Attribute(into)) as call):
            if not (method_of(call) == "append" or program.callees(call)):
                return None
            while isinstance(into, ast.Subscript):
                into = into.value
            return into if _only_keeps(program, call) else None
    return None


def _only_keeps(program: Program, call: ast.Call) -> bool:
    """Whether a method does nothing but store: no clock, no output, no exception."""
    methods = program.callees(call)
    if not all(isinstance(program.parent[method], ast.ClassDef) for method in methods):
        return False
    bodies = [part for method in methods for part in getattr(method, "body", ())]
    for node in reach(program, bodies):
        name = program.called(node)
        is_foreign = name and not name.startswith(_PURE)
        if is_foreign or channel(program, node) or isinstance(node, ast.Raise | ast.Global):
            return False
        is_unknown = isinstance(node, ast.Call) and not (name or program.callees(node))
        if is_unknown and method_of(node) not in _OF_CONTAINERS:
            return False
    return True
