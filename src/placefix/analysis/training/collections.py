"""Lists that a step loop fills with what it reads from the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.analysis.training.loops import StepLoop, loop_around
from placefix.analysis.training.program import Program, same_code
from placefix.analysis.training.reads import Read, reads, terms
from placefix.analysis.training.sums import Lifetime
from placefix.analysis.training.work import reach


@dataclass(frozen=True)
class Collecting:
    statement: ast.stmt
    loop: StepLoop
    into: ast.expr
    item: ast.expr
    is_spread: bool  # `extend`: the item's elements are added one by one
    read: Read | None  # None for arithmetic on reads, which gives a number


def collectings(program: Program) -> Iterator[Collecting]:
    statements: list[ast.stmt] = [*program.every(ast.Expr), *program.every(ast.AugAssign)]
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(into, "append" | "extend" as method), [item])):
                is_spread = method == "extend"
                if program.callees(statement.value):
                    continue
            case ast.AugAssign(into, ast.Add(), ast.List([item])):
                is_spread = False
            case ast.AugAssign(into, ast.Add(), item) if item in reads(program):
                is_spread = True
                if reads(program)[item].form != "list":
                    continue
            case _:
                continue
        read = reads(program).get(item)
        if (read or terms(program, item)) and (loop := loop_around(program, statement)):
            is_number = read is None or read.form == "number"
            if not is_number or terms(program, item):
                yield Collecting(
                    statement, loop, into, item, is_spread, None if is_number else read
                )


def is_only_filled(life: Lifetime | None) -> bool:
    """Whether it starts as an empty list, and its loops mention it once."""
    return bool(
        life and isinstance(life.value, ast.List) and not life.value.elts and len(life.inside) == 1
    )


def is_left_alone(program: Program, found: Collecting) -> bool:
    """Whether the list is the same on every iteration, and nothing else in the loop touches it."""
    into, root = found.into, found.into
    while isinstance(root, ast.Attribute | ast.Subscript):
        if isinstance(root, ast.Subscript) and not isinstance(root.slice, ast.Constant):
            return False
        root = root.value
    if not isinstance(root, ast.Name):
        return False
    for node in reach(program, [found.loop.node]):
        if node is into or not isinstance(node, ast.expr):
            continue
        if type(node) is type(into) and same_code(node, into):
            return False
        if isinstance(into, ast.Attribute) and getattr(node, "attr", None) == into.attr:
            return False
        is_whole = not isinstance(program.parent[node], ast.Subscript | ast.Attribute)
        if is_whole and getattr(node, "id", "") == root.id != "self":
            return False
    return True
