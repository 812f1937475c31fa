"""Small questions about the statement that an edit goes into."""

from __future__ import annotations

import ast
from itertools import takewhile
from typing import Literal

from placefix.torchapi.names import names

# Methods after which a move reads more naturally than before them.
_PREPARES = names(
    """float double half long int bool byte unsqueeze squeeze view reshape permute transpose t
    contiguous fill_ zero_ normal_ uniform_ random_ repeat expand flatten div div_ clone"""
)


def contains(outer: ast.stmt | ast.expr, inner: ast.stmt | ast.expr) -> bool:
    return outer.lineno <= inner.lineno <= (outer.end_lineno or outer.lineno)


def has_keyword(call: ast.Call, name: str) -> bool:
    return any(keyword.arg == name for keyword in call.keywords)


def end_of_chain(statement: ast.stmt, node: ast.expr) -> ast.expr:
    """Extend `from_numpy(a)` to `from_numpy(a).float().unsqueeze(0)`."""
    wrappers = {
        call.func.value: call
        for call in ast.walk(statement)
        if type(call) is ast.Call and type(call.func) is ast.Attribute
        if call.func.attr in _PREPARES
        and not any(type(a) is ast.Name for a in call.args if call.func.attr.startswith("div"))
    }
    while node in wrappers:
        node = wrappers[node]
    return node


def binds_directly(
    statement: ast.stmt, name: ast.expr
) -> tuple[ast.stmt, Literal["before", "after"]] | None:
    """Where a statement can go that follows straight on the binding of `name`."""
    if isinstance(statement, ast.For) and name in ast.walk(statement.target):
        moves = list(takewhile(_is_move, statement.body))
        return (moves[-1], "after") if moves else (statement.body[0], "before")
    if isinstance(statement, ast.Assign) and name in ast.walk(statement.targets[0]):
        return statement, "after"
    return None


def _is_move(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name(same), "to" | "cuda"))):
            return name == same
    return False


def is_plain_path(node: ast.expr) -> bool:
    """Whether evaluating it again is free and gives the same: `x`, `self.weight`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def without_numbers(node: ast.expr) -> ast.expr:
    """The `t` of `0.9 * t`."""
    match node:
        case ast.BinOp(ast.Constant(), _, inner) | ast.BinOp(inner, _, ast.Constant()):
            return without_numbers(inner)
    return node
