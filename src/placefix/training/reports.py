"""Reports: the statements that only show or record values, and so can run a little later."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from placefix.semantic.caching import inferred
from placefix.semantic.nodes import argument, is_store, method_of, receiver_of, structure
from placefix.semantic.scopes import Variable, variable_of
from placefix.training.effects import bodies_of
from placefix.training.loops import StepLoop
from placefix.training.program import Program
from placefix.training.syncs import has_reads

_BAR_METHODS = {"set_postfix", "set_postfix_str", "set_description", "set_description_str"}
_LOG_METHODS = {"debug", "info", "warning", "error"}
_RECORD_METHODS = {"add_scalar", "add_scalars", "log", "log_metric", "log_metrics", "write"}
_RECORD_METHODS |= {"writerow", "flush", "report_scalar", *_BAR_METHODS}
_CONSOLE = "the console"


@inferred(unknown=None)
def channel(program: Program, node: ast.AST) -> Hashable:
    """Where a call writes to, if writing is all it does. Order matters within one channel."""
    if not isinstance(node, ast.Call):
        return None
    if program.callees(node):
        parts = (s.value if isinstance(s, ast.Expr) else s for s in bodies_of(program, node))
        found = {channel(program, part) for part in parts if not isinstance(part, ast.Constant)}
        return found.pop() if len(found) == 1 else None
    if program.called(node) == "builtins.print" or method_of(node) in _LOG_METHODS:
        file = argument(node, None, "file")
        return structure(file) if file and not program.name_of(file) else _CONSOLE
    if writer := receiver_of(node, *_RECORD_METHODS):
        is_console = program.name_of(writer).startswith(("sys.", "tqdm", "logging"))
        return _CONSOLE if is_console else structure(writer)
    return _CONSOLE if program.called(node).endswith(".master_print") else None


def is_report(program: Program, statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and channel(program, statement.value) is not None


def is_bar_update(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and method_of(statement.value) in _BAR_METHODS


def bar_updates(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    """The updates in every step that show a read, also by way of a variable, a list or a meter."""
    fed: set[Variable] = set()
    for statement in loop.body:
        names = {name: variable_of(program, name) for name in program.within(statement, ast.Name)}
        if has_reads(program, [statement]) or not fed.isdisjoint(names.values()):
            fed.update(variable for name, variable in names.items() if _is_filled(program, name))
            if is_bar_update(statement):
                yield statement


def _is_filled(program: Program, name: ast.Name) -> bool:
    parent = program.parent[name]
    owner = receiver_of(program.parent[parent], "append", "extend", "update", "add")
    return is_store(name) or is_store(parent) or owner is name
