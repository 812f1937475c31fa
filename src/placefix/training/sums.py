"""Running sums of values that a step loop reads from the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.semantic.flow import assigned_value, reaching
from placefix.semantic.nodes import constant, same_code
from placefix.semantic.scopes import mentions
from placefix.training.loops import StepLoop, loop_around, loops_running
from placefix.training.program import Program
from placefix.training.variables import is_shared


@dataclass(frozen=True)
class Addition:
    """`total += term`, `total = total - term`, or a moving average, all of which is the term."""

    statement: ast.stmt
    total: ast.expr
    term: ast.expr


def addition(statement: ast.AST) -> Addition | None:
    match statement:
        case ast.AugAssign(total, ast.Add() | ast.Sub(), term):
            return Addition(statement, total, term)
        case ast.Assign([total], ast.BinOp(left, ast.Add() | ast.Sub(), term)) if same_code(
            total, left
        ):
            return Addition(statement, total, term)
        case ast.Assign([total], ast.BinOp(_, ast.Add()) as term) if _has_factor(term, total):
            return Addition(statement, total, term)
    return None


def _has_factor(node: ast.expr, total: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _has_factor(node.left, total) or _has_factor(node.right, total)
    return same_code(node, total)


def additions(program: Program) -> Iterator[tuple[Addition, StepLoop]]:
    statements: list[ast.stmt] = [*program.every(ast.AugAssign), *program.every(ast.Assign)]
    for statement in statements:
        if (found := addition(statement)) and (loop := loop_of_sum(program, statement)):
            yield found, loop


def loop_of_sum(program: Program, statement: ast.stmt) -> StepLoop | None:
    """Also for a sum over parameters, say, in a function that each step calls."""
    is_repeated = any(isinstance(outer, ast.For) for outer in program.enclosing(statement))
    callers = loops_running(program, statement) if is_repeated else []
    return loop_around(program, statement) or next(iter(callers), None)


@dataclass(frozen=True)
class Lifetime:
    """A local variable that is set up, then built up in `region`, and used afterwards."""

    first: ast.Name  # where it is set up
    value: ast.expr
    region: ast.stmt  # the outermost loop after that
    inside: list[ast.Name]  # its mentions in the region
    later: list[ast.Name]  # the uses that may see what the region made of it


def lifetime(program: Program, name: ast.expr, loop: StepLoop) -> Lifetime | None:
    if not isinstance(name, ast.Name) or not isinstance(loop.node, ast.stmt):
        return None
    if is_shared(program, name):
        return None
    inner = next((n for n in program.enclosing(name) if isinstance(n, ast.For | ast.While)), None)
    return (_lifetime(program, name, inner) if inner else None) or _lifetime(
        program, name, loop.node
    )


def _lifetime(program: Program, name: ast.Name, region: ast.stmt) -> Lifetime | None:
    every = mentions(program, name)
    statement: ast.AST = region
    while isinstance(statement, ast.For | ast.While | ast.With | ast.Try):
        region = statement if isinstance(statement, ast.For | ast.While) else region
        earlier = [
            n for n in every if any(program.is_within(n, s) for s in program.before(statement))
        ]
        if earlier:
            first, inside = earlier[-1], [n for n in every if program.is_within(n, region)]
            value = assigned_value(program, first)
            if not value or program.statement_of(first) not in program.before(statement):
                return None
            later = [n for n in every if n not in inside and _sees(program, n, first)]
            return Lifetime(first, value, region, inside, later)
        statement = program.parent[statement]
    return None


def _sees(program: Program, use: ast.Name, first: ast.Name) -> bool:
    is_use = isinstance(use.ctx, ast.Load) or isinstance(program.parent[use], ast.AugAssign)
    bindings = reaching(program, use)
    updates = (n for n in bindings if addition(program.statement_of(n)))
    return is_use and (first in bindings or any(updates))


def is_number(node: ast.AST | None) -> bool:
    return type(constant(node)) in (int, float)
