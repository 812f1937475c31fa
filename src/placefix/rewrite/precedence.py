"""Decides whether an expression needs brackets where it stands."""

from __future__ import annotations

import ast
from enum import IntEnum, auto


class Binding(IntEnum):
    """How tightly an expression holds together, from the loosest."""

    STATEMENT = auto()  # a bare tuple or `yield`
    TEST = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    POWER = auto()
    AWAIT = auto()
    NUMBER = auto()  # `1.to` is no attribute
    PRIMARY = auto()


_BINDINGS: dict[type[ast.AST], Binding] = {
    **dict.fromkeys([ast.Tuple, ast.Yield, ast.YieldFrom, ast.NamedExpr], Binding.STATEMENT),
    **dict.fromkeys([ast.Lambda, ast.IfExp, ast.Starred], Binding.TEST),
    ast.Or: Binding.OR,
    ast.And: Binding.AND,
    ast.Not: Binding.NOT,
    ast.Compare: Binding.COMPARISON,
    ast.BitOr: Binding.BIT_OR,
    ast.BitXor: Binding.BIT_XOR,
    ast.BitAnd: Binding.BIT_AND,
    **dict.fromkeys([ast.LShift, ast.RShift], Binding.SHIFT),
    **dict.fromkeys([ast.Add, ast.Sub], Binding.SUM),
    **dict.fromkeys([ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod], Binding.PRODUCT),
    **dict.fromkeys([ast.UAdd, ast.USub, ast.Invert], Binding.SIGN),
    ast.Pow: Binding.POWER,
    ast.Await: Binding.AWAIT,
}


def binding(node: ast.expr) -> Binding:
    """The binding of an expression, not counting any brackets around it."""
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.UnaryOp():
            return _BINDINGS[type(node.op)]
        case ast.Constant(value=int() | float() | complex()):
            return Binding.NUMBER
    return _BINDINGS.get(type(node), Binding.PRIMARY)


def required(parent: ast.AST, child: ast.expr) -> Binding:
    """The loosest binding that can stand without brackets in the place of `child`."""
    match parent:
        case ast.Attribute():
            return Binding.PRIMARY
        case ast.Call(func=value) | ast.Subscript(value=value) | ast.Await(value=value) if (
            value is child
        ):
            return Binding.NUMBER
        case ast.BinOp(op=ast.Pow()):
            return Binding.AWAIT if child is parent.left else Binding.SIGN
        case ast.BinOp():
            return Binding(binding(parent) + (child is parent.right))
        case ast.UnaryOp():
            return binding(parent)
        case ast.BoolOp() | ast.Compare():
            return Binding(binding(parent) + 1)
        case ast.Starred():
            return Binding.BIT_OR
        case ast.Dict() if child in parent.values and not parent.keys[parent.values.index(child)]:
            return Binding.BIT_OR
        case ast.IfExp() if child is not parent.orelse:
            return Binding.OR
        case ast.comprehension() if child is not parent.target:
            return Binding.OR
        case ast.Assign() | ast.AugAssign() | ast.Return() | ast.Expr() | ast.For():
            return Binding.STATEMENT
        case ast.Subscript() | ast.comprehension():
            return Binding.STATEMENT
    return Binding.TEST
