"""What is assigned where, and which assignments a use may see."""

from __future__ import annotations

import ast

from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import start
from placefix.semantic.scopes import bindings, parameter_of, stores, variable_of
from placefix.semantic.syntax import Syntax


def assigned_value(syntax: Syntax, target: ast.expr) -> ast.expr | None:
    """What a plain assignment gives this target, also in `a, b = x, y`."""
    match parent := syntax.parent[target]:
        case ast.Assign(targets, value) if target in targets:
            return value
        case ast.AnnAssign(own, _, optional) if own is target:
            return optional
        case ast.Tuple(names) | ast.List(names):
            whole = assigned_value(syntax, parent)
            if isinstance(whole, ast.Tuple | ast.List) and len(whole.elts) == len(names):
                return whole.elts[names.index(target)]
    return None


def assigned_to(syntax: Syntax, value: ast.expr) -> ast.expr | None:
    """The one target that an expression is assigned to, also in `a, b = x, y`."""
    match parent := syntax.parent[value]:
        case ast.Assign([target], own) | ast.AnnAssign(target, _, own) if own is value:
            return target
        case ast.Tuple(values):
            whole = assigned_to(syntax, parent)
            if isinstance(whole, ast.Tuple) and len(whole.elts) == len(values):
                return whole.elts[values.index(value)]
    return None


@remembered
def reaching(syntax: Syntax, name: ast.Name) -> list[ast.Name]:
    """The bindings that a use may see: the last that surely ran before it, and any since."""
    here, found = syntax.statement_of(name), []
    every = stores(syntax, name)
    for store in reversed(every):
        statement = syntax.statement_of(store)
        is_header = isinstance(statement, ast.For) and statement is not here
        if syntax.scope_of(store) is not syntax.scope_of(name):
            return every
        if start(statement) < start(here):
            found.append(store)
            around = statement if is_header else syntax.parent[statement]
            while isinstance(around, ast.With):
                statement, around = around, syntax.parent[around]
            block = [statement] if is_header else syntax.after(statement)
            if not set(syntax.ancestors(name)).isdisjoint(block):
                return found + _from_last_iteration(syntax, name, store)
    return found + _from_last_iteration(syntax, name) if parameter_of(syntax, name) else every


def _from_last_iteration(
    syntax: Syntax, name: ast.Name, sure: ast.Name | None = None
) -> list[ast.Name]:
    """The later bindings that come round to a use, in loops that leave out the `sure` one."""
    here = syntax.statement_of(name)
    loops = [
        loop
        for loop in syntax.enclosing(name)
        if isinstance(loop, ast.While) or (isinstance(loop, ast.For) and loop is not here)
        if not (sure and syntax.is_within(sure, loop))
    ]
    later = (n for n in stores(syntax, name) if start(syntax.statement_of(n)) >= start(here))
    return [store for store in later if syntax.is_within(store, loops[-1])] if loops else []


@remembered
def returned(syntax: Syntax, function: FunctionNode | ast.Lambda) -> list[ast.expr | None]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [node.value for node in syntax.own(function, ast.Return)]


def is_always_bound(syntax: Syntax, name: ast.Name, at: ast.stmt) -> bool:
    """Whether the variable has a value on every path that reaches a statement."""
    variable = variable_of(syntax, name)
    bound = bindings(syntax, variable)
    if any(isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del) for node in bound):
        return False
    if variable.scope is not syntax.scope_of(at):
        return not bound or (
            isinstance(variable.scope, ast.Module | FunctionNode)
            and _binds(syntax, variable.scope.body, bound)
        )
    around = [node for node in (at, *syntax.enclosing(at)) if isinstance(node, ast.stmt)]
    return (
        not bound
        or parameter_of(syntax, name) is not None
        or any(syntax.statement_of(node) in around[1:] for node in bound)
        or any(_binds(syntax, syntax.before(statement), bound) for statement in around)
    )


def _binds(syntax: Syntax, block: list[ast.stmt], bound: list[ast.AST]) -> bool:
    """Whether every path through a block passes one of these bindings."""

    def binds(statement: ast.stmt) -> bool:
        match statement:
            case ast.If(_, body, orelse):
                return _binds(syntax, body, bound) and _binds(syntax, orelse, bound)
            case ast.With(_, body) if _binds(syntax, body, bound):
                return True
            case ast.For() | ast.AnnAssign(value=None):
                return False
        return statement in bound or statement in map(syntax.statement_of, bound)

    return any(map(binds, block))
