"""Lets go of the syntax that the analysis has finished with, and gets it back on demand.

Trees take most of the memory on a large library, and most of a tree is functions that were
summarised without incident.
"""

from __future__ import annotations

import ast

from placefix.interpreter.modules import Module
from placefix.model.changes import FunctionNode


def release(module: Module) -> None:
    for function in module.functions:
        node = function.node
        is_done = function.summary is not None or not module.uses_torch
        is_wanted = function.is_cited or function.was_called or function.name == "__init__"
        if is_done and not is_wanted and isinstance(node, FunctionNode):
            module.released[node.lineno, node.col_offset] = node
            node.body = []


def restore(module: Module) -> None:
    if not module.released:
        return
    pending: list[ast.AST] = list(module.file.parse().body)
    for node in pending:
        if not isinstance(node, FunctionNode):
            pending += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr))
        elif emptied := module.released.get((node.lineno, node.col_offset)):
            emptied.body = node.body
    module.released.clear()
