"""Reports: the statements that only show or record values, and so can run a little later."""

from __future__ import annotations

import ast

from placefix.semantic.nodes import method_of
from placefix.training.program import Program

BAR_METHODS = {"set_postfix", "set_postfix_str", "set_description", "set_description_str"}
_LOG_METHODS = {"debug", "info", "warning", "error"}
_RECORD_METHODS = {"add_scalar", "add_scalars", "log", "log_metric", "log_metrics", "write"}
_RECORD_METHODS |= {"writerow", "flush", "report_scalar"}
CONSOLE = "the console"


def channel(program: Program, node: ast.AST, depth: int = 0) -> str | None:
    """Where a call writes to, if writing is all it does. Order matters within one channel."""
    if not isinstance(node, ast.Call):
        return None
    method = method_of(node)
    if functions := program.callees(node):
        bodies = (s for f in functions for s in (f.body if isinstance(f.body, list) else [f.body]))
        calls = (getattr(statement, "value", statement) for statement in bodies)
        shown = [call for call in calls if not isinstance(call, ast.Constant)]
        is_plain = all(isinstance(program.parent[call], ast.Expr | ast.Lambda) for call in shown)
        found = {channel(program, call, depth + 1) if depth < 3 else None for call in shown}
        return found.pop() if is_plain and len(found) == 1 else None
    if program.called(node) == "builtins.print" or method in _LOG_METHODS:
        files = (option.value for option in node.keywords if option.arg == "file")
        return next((ast.unparse(f) for f in files if not program.name_of(f)), CONSOLE)
    if isinstance(node.func, ast.Attribute) and method in (*BAR_METHODS, *_RECORD_METHODS):
        is_console = program.name_of(node.func.value).startswith(("sys.", "tqdm", "logging"))
        return CONSOLE if is_console else ast.unparse(node.func.value)
    return CONSOLE if program.called(node).endswith(".master_print") else None


def is_report(program: Program, statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and channel(program, statement.value) is not None
