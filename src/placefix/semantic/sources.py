"""Which variables an expression is made from, by methods, attributes and items alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from placefix.semantic.flow import assigned_value, reaching
from placefix.semantic.search import reachable
from placefix.semantic.syntax import Syntax


class Source(NamedTuple):
    binding: ast.Name
    is_indexed: bool  # on the way, so the expression is made from only a part of it


def sources_of(syntax: Syntax, expression: ast.expr) -> Iterator[Source]:
    """`row`, and `table` as indexed, for `row.float()` after `row = table[0]`."""

    def earlier(source: Source) -> list[Source]:
        return _behind(syntax, assigned_value(syntax, source.binding), source.is_indexed)

    return reachable(_behind(syntax, expression, False), earlier)


def _behind(syntax: Syntax, node: ast.expr | None, is_indexed: bool) -> list[Source]:
    match node:
        case ast.Name():
            return [Source(binding, is_indexed) for binding in reaching(syntax, node)]
        case ast.Subscript(whole):
            return _behind(syntax, whole, True)
        case ast.Call(ast.Attribute(whole)) | ast.Attribute(whole):
            return _behind(syntax, whole, is_indexed)
    return []


def bound_together(syntax: Syntax, binding: ast.Name) -> list[ast.Name]:
    """The targets that one value is unpacked into, if this is one of them."""
    whole: ast.AST = binding
    while isinstance(outer := syntax.parent[whole], ast.Tuple | ast.List):
        whole = outer
    is_unpacked = whole is not binding and assigned_value(syntax, binding) is None
    return list(syntax.within(whole, ast.Name)) if is_unpacked else []
