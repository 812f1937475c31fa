"""Functions that a program picks by name, as in `getattr(metrics, config["metric"])`."""

from __future__ import annotations

import ast

from placefix.interpreter.definitions import Namespace
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_value, reaching
from placefix.semantic.nodes import is_store
from placefix.semantic.search import reachable
from placefix.training.items import source_of_item
from placefix.training.program import Program
from placefix.training.variables import definitions


@remembered
def looked_up(program: Program, call: ast.Call) -> list[ast.FunctionDef]:
    """Every function that a call may run, if it was taken by name from a module of the project."""
    if program.callees(call) or program.called(call):
        return []
    found: list[ast.FunctionDef] = []
    for source in reachable([call.func], lambda node: _sources(program, node)):
        if not _sources(program, source):
            if not (functions := _functions_of_module(program, source)):
                return []
            found += functions
    return list(dict.fromkeys(found))


def _sources(program: Program, node: ast.expr) -> list[ast.expr]:
    """Where a function, or a collection of functions, came from; empty if that is not known."""
    found: list[ast.expr | None] = []
    match node:
        case ast.Name():
            items = [source_of_item(program, store) for store in reaching(program, node)]
            found += items if any(items) else definitions(program, node) or ()
        case ast.Attribute(_, name):
            found += (assigned_value(program, n) for n in program.attributes(name) if is_store(n))
        case ast.ListComp(item) | ast.DictComp(_, item) | ast.Subscript(item):
            found.append(item)
        case ast.List(parts) | ast.Tuple(parts):
            found += parts
    return [source for source in found if source] if all(found) else []


def _functions_of_module(program: Program, node: ast.expr) -> list[ast.FunctionDef]:
    """Those of `module` in `getattr(module, name)`, unless it has other things to call."""
    if not isinstance(node, ast.Call) or program.called(node) != "builtins.getattr":
        return []
    match list(dict.fromkeys(program.values(node.args[0]))), node.args:
        case [Namespace() as owner], [_, _] if owner.source.tree in program.trees.values():
            body = owner.source.tree.body
            if all(isinstance(s, ast.FunctionDef | ast.Import | ast.Expr) for s in body):
                return [s for s in body if isinstance(s, ast.FunctionDef)]
    return []
