"""How a program moves its batches, so that a repair can do it the same way."""

from __future__ import annotations

import ast

from placefix.semantic.caching import remembered
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import receiver_of


def is_move(statement: ast.stmt) -> bool:
    """`x = x.to(device)`, `x = batch["x"].cuda()` or `x, y = x.to(device), y.to(device)`."""
    match statement:
        case ast.Assign([_], ast.Tuple(values)):
            return any(map(_moves, values))
        case ast.Assign([_], ast.ListComp(value) | ast.DictComp(_, value) | value):
            return _moves(value)
    return False


def _moves(value: ast.expr) -> bool:
    return receiver_of(value, "to", "cuda") is not None


def only_moves(statement: ast.stmt) -> bool:
    """A move of data, or a model's `model.to(device)`."""
    return is_move(statement) or (isinstance(statement, ast.Expr) and _moves(statement.value))


def _is_block_of_moves(node: ast.AST) -> bool:
    """`if use_cuda:`, with nothing under it but moves."""
    match node:
        case ast.If(ast.Name() | ast.Attribute() | ast.Call(), body, []):
            return all(map(only_moves, body))
    return False


@remembered
def moves_in_loops(model: SemanticModel) -> list[ast.Assign]:
    """The statements with which a file's loops move data by hand."""
    loops: list[ast.For | ast.While] = [*model.every(ast.For), *model.every(ast.While)]
    body = [statement for loop in loops for statement in loop.body]
    body += [
        s for one in body if isinstance(one, ast.If) and _is_block_of_moves(one) for s in one.body
    ]
    return [one for one in body if isinstance(one, ast.Assign) and is_move(one)]


def moves_several_at_once(model: SemanticModel) -> bool:
    moves = moves_in_loops(model)
    return 2 * sum(isinstance(move.value, ast.Tuple) for move in moves) >= len(moves) > 0


def is_bare_move(call: ast.expr) -> bool:
    """Whether it sends what has a name to a device, and neither wraps nor casts it."""
    match call:
        case ast.Call(ast.Attribute(moved, "to" | "cuda"), [] | [_], options):
            is_held = isinstance(moved, ast.Name | ast.Attribute | ast.Subscript)
            return is_held and all(one.arg in ("device", "non_blocking") for one in options)
    return False
