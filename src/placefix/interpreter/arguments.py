"""The evaluated arguments of one call."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from placefix.interpreter.values import Unknown, Value, constant_of

# A value, and the expression that holds just that value if there is one.
Operand = tuple[Value, ast.expr | None]


@dataclass(eq=False, slots=True)
class Arguments:
    node: ast.expr
    positional: list[Operand]
    keywords: dict[str, Operand] = field(default_factory=dict)
    spread: list[Value] = field(default_factory=list)  # `*` and `**` of unknown contents
    is_indirect: bool = False  # `node` only causes the call, as `map(f, xs)` does

    def __iter__(self) -> Iterator[Operand]:
        spread: list[Operand] = [(value, None) for value in self.spread] if self.spread else []
        return iter([*self.positional, *self.keywords.values(), *spread])

    @property
    def call(self) -> ast.Call:
        """The node, for an overlay's function: those are given only calls that are written out."""
        assert isinstance(self.node, ast.Call)
        return self.node

    @property
    def callee_node(self) -> ast.expr | None:
        return self.node.func if isinstance(self.node, ast.Call) else None

    def by_key(self) -> Iterator[tuple[int | str, Operand]]:
        """Each with its position or keyword."""
        yield from enumerate(self.positional)
        yield from self.keywords.items()

    def operand(self, position: int | None, *keywords: str) -> Operand | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        for name in keywords:
            if name in self.keywords:
                return self.keywords[name]
        return None

    def get(self, position: int | None, *keywords: str) -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position][0]
        operand = self.operand(None, *keywords)
        return operand[0] if operand else None

    def constant(self, keyword: str) -> object:
        return constant_of(self.get(None, keyword))

    def after(self, first: Value, node: ast.expr | None = None) -> Arguments:
        """The same call with a receiver in front."""
        return self.with_positional([(first, node), *self.positional])

    def with_positional(self, positional: list[Operand]) -> Arguments:
        return Arguments(self.node, positional, self.keywords, self.spread, self.is_indirect)


def indirect(node: ast.expr, *values: Value) -> Arguments:
    """The arguments of a call that is not written out, so that `node` is not its result."""
    return Arguments(node, [(value, None) for value in values], is_indirect=True)


def unseen(node: ast.expr) -> Arguments:
    """The arguments of a call that code out of sight makes, which may be any."""
    return Arguments(node, [], {}, [Unknown()], is_indirect=True)


@dataclass(eq=False, slots=True)
class Partial(Value):
    """A `functools.partial`."""

    callee: Value
    given: Arguments
