"""Which variable of a `for` takes its items from which iterable."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.training.program import Program

Clause = ast.For | ast.comprehension


def iterated(program: Program, clause: Clause) -> dict[ast.expr, ast.expr]:
    """`{x: xs, y: ys}`, for `for i, (x, y) in enumerate(zip(xs, ys))`."""
    return dict(_pairs(program, clause.target, clause.iter))


def _pairs(
    program: Program, target: ast.expr, source: ast.expr
) -> Iterator[tuple[ast.expr, ast.expr]]:
    match program.called(source), target, source:
        case "builtins.enumerate", ast.Tuple([_, item]), ast.Call(_, [items, *_]):
            yield from _pairs(program, item, items)
        case "builtins.zip", ast.Tuple(parts), ast.Call(_, given) if len(parts) == len(given):
            for part, items in zip(parts, given, strict=True):
                yield from _pairs(program, part, items)
        case _:
            yield target, source


def clause_of(program: Program, node: ast.expr) -> Clause | None:
    """The `for` whose target or iterable has this expression in it."""
    around = (n for n in program.enclosing(node) if isinstance(n, ast.stmt | ast.comprehension))
    clause = next(around, None)
    return clause if isinstance(clause, Clause) else None


def source_of_item(program: Program, target: ast.expr) -> ast.expr | None:
    clause = clause_of(program, target)
    return iterated(program, clause).get(target) if clause else None


def item_of(program: Program, source: ast.expr) -> ast.expr | None:
    clause = clause_of(program, source)
    pairs = iterated(program, clause).items() if clause else ()
    return next((target for target, items in pairs if items is source), None)
