"""Small questions about the statement that an edit goes into."""

from __future__ import annotations

import ast
from itertools import takewhile
from typing import Literal

from placefix.semantic.definitions import names_read
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import contains, method_of
from placefix.torchapi.names import names

# Methods after which a move reads more naturally than before them.
_PREPARES = names(
    """float double half long int bool byte unsqueeze squeeze view reshape permute transpose t
    contiguous fill_ zero_ normal_ uniform_ random_ repeat expand flatten div div_ clone"""
)


def end_of_chain(model: SemanticModel, node: ast.expr) -> ast.expr:
    """Extend `from_numpy(a)` to `from_numpy(a).float().unsqueeze(0)`."""
    call = model.call_of(model.parent[node])
    if call is None or (method := method_of(call)) not in _PREPARES:
        return node
    may_divide_by_tensor = method.startswith("div") and any(map(names_read, call.args))
    return node if may_divide_by_tensor else end_of_chain(model, call)


def binds_directly(
    statement: ast.stmt, name: ast.expr
) -> tuple[ast.stmt, Literal["before", "after"]] | None:
    """Where a statement can go that follows straight on the binding of `name`."""
    if isinstance(statement, ast.For) and contains(statement.target, name):
        moves = list(takewhile(_is_move, statement.body))
        return (moves[-1], "after") if moves else (statement.body[0], "before")
    if isinstance(statement, ast.Assign) and contains(statement.targets[0], name):
        return statement, "after"
    return None


def _is_move(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name(same), "to" | "cuda"))):
            return name == same
    return False


def without_numbers(node: ast.expr) -> ast.expr:
    """The `t` of `0.9 * t`."""
    match node:
        case ast.BinOp(ast.Constant(), _, inner) | ast.BinOp(inner, _, ast.Constant()):
            return without_numbers(inner)
    return node
