"""Reports: the statements that only show or record values, and so can run a little later."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from placefix.model.changes import FunctionNode
from placefix.semantic.caching import inferred
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, constant, is_store, method_of, receiver_of, structure
from placefix.semantic.scopes import Variable, loads, parameter_of, variable_of
from placefix.semantic.search import reachable
from placefix.training.effects import bodies_of, is_harmless, reads_the_clock
from placefix.training.loops import StepLoop
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.syncs import has_reads
from placefix.training.variables import definitions
from placefix.training.work import reach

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


def is_status_line(program: Program, statement: ast.stmt) -> bool:
    """Whether it only shows a line that the next one overwrites: `print(text, end="\\r")`."""
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        return False
    if not (program.callees(statement.value) or channel(program, statement.value)):
        return False
    nodes = list(reach(program, [statement]))
    texts = (text for node in nodes if isinstance(text := constant(node), str))
    is_overwritten = any("\r" in text for text in texts)
    return is_overwritten and all(_only_shows(program, node, nodes) for node in nodes)


def _only_shows(program: Program, node: ast.AST, whole: list[ast.AST]) -> bool:
    """Whether skipping it loses nothing but text on the console, and the time that it was shown."""
    if isinstance(node, ast.Call):
        is_own = program.callees(node) or node in reads(program) or reads_the_clock(program, node)
        if receiver_of(node, "append", "extend"):
            return _is_local(program, receiver_of(node, "append", "extend"))
        return bool(is_own) or channel(program, node) == _CONSOLE or is_harmless(program, node)
    if isinstance(node, ast.Name) and is_store(node) and not _is_local(program, node):
        value = assigned_value(program, node)
        sources = reachable([value] if value else [], lambda v: definitions(program, v) or ())
        is_private = all(use in whole for use in loads(program, node))
        return is_private and any(reads_the_clock(program, source) for source in sources)
    return isinstance(node, ast.Name) or not (is_store(node) or isinstance(node, ast.Raise))


def _is_local(program: Program, node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Name) or parameter_of(program, node):
        return False
    return isinstance(variable_of(program, node).scope, FunctionNode)


def bar_updates(program: Program, loop: StepLoop) -> Iterator[ast.stmt]:
    """The updates in every step that show a read, also by way of a variable, a list or a meter."""
    fed: set[Variable] = set()
    for statement in loop.body:
        names = {name: variable_of(program, name) for name in program.within(statement, ast.Name)}
        if has_reads(program, [statement]) or not fed.isdisjoint(names.values()):
            fed.update(variable for name, variable in names.items() if _is_filled(program, name))
            if is_bar_update(statement) or is_status_line(program, statement):
                yield statement


def _is_filled(program: Program, name: ast.Name) -> bool:
    parent = program.parent[name]
    owner = receiver_of(program.parent[parent], "append", "extend", "update", "add")
    return is_store(name) or is_store(parent) or owner is name
