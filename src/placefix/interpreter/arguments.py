"""The evaluated arguments of one call."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Constant, Value

# A value and the expression that holds just that value, if there is one.
Operand = tuple[Value, ast.expr | None]


class Arguments:
    __slots__ = ("is_indirect", "keywords", "node", "positional", "spread")

    def __init__(self, node: ast.expr, positional: list[Operand]) -> None:
        self.node, self.positional = node, positional
        self.keywords: dict[str, Operand] = {}
        self.spread: list[Value] = []  # `*` and `**` arguments that could not be told apart
        self.is_indirect = False  # `node` only causes the call, as `map(f, xs)` does

    def __iter__(self) -> Iterator[Operand]:
        yield from self.positional
        yield from self.keywords.values()
        for value in self.spread:
            yield value, None

    def operand(self, position: int | None, *keywords: str) -> Operand | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return next((self.keywords[name] for name in keywords if name in self.keywords), None)

    def get(self, position: int | None, *keywords: str) -> Value | None:
        operand = self.operand(position, *keywords)
        return operand[0] if operand else None

    def constant(self, keyword: str) -> object:
        value = self.get(None, keyword)
        return value.value if type(value) is Constant else None

    def after(self, first: Value, node: ast.expr | None) -> Arguments:
        """The same call with a receiver in front."""
        return self.with_positional([(first, node), *self.positional])

    def with_positional(self, positional: list[Operand]) -> Arguments:
        changed = Arguments(self.node, positional)
        changed.keywords, changed.spread = self.keywords, self.spread
        changed.is_indirect = self.is_indirect
        return changed


def indirect(node: ast.expr, *values: Value) -> Arguments:
    """The arguments of a call that is not written out, so that `node` is not its result."""
    arguments = Arguments(node, [(value, None) for value in values])
    arguments.is_indirect = True
    return arguments
