"""The expressions that a value comes from, across variables, attributes and calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from placefix.semantic.flow import assigned_value, reaching, returned
from placefix.semantic.scopes import parameter_of
from placefix.semantic.search import reachable
from placefix.training.program import Program
from placefix.training.variables import definitions, passed


def alternatives(program: Program, node: ast.expr) -> list[ast.expr]:
    """The expressions that `node` may evaluate to, through conditions, tables and definitions."""
    step = partial(_direct_alternatives, program)
    return [value for value in reachable([node], step) if not step(value)]


def _direct_alternatives(program: Program, node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.IfExp(_, body, orelse):
            return [body, orelse]
        case ast.Subscript(table):
            return [table]
        case ast.Dict(_, values):
            return values
    return definitions(program, node) or []


def inputs_of(program: Program, node: ast.expr) -> list[ast.AST]:
    """Every expression and parameter that may go into the value of `node`."""
    roots: list[ast.AST] = [node]
    return list(reachable(roots, lambda part: filter(None, _direct_inputs(program, part))))


def _direct_inputs(program: Program, part: ast.AST) -> Iterator[ast.AST | None]:
    match part:
        case ast.Name():
            yield from (assigned_value(program, store) for store in reaching(program, part))
            yield parameter_of(program, part)
        case ast.arg():
            callers = program.callers(program.scope_of(part))
            yield from (passed(program, call, part) for call in callers)
        case ast.Attribute(_, name) if not program.name_of(part):
            # The other fields of the object do not go into this one.
            yield from (assigned_value(program, same) for same in program.attributes(name))
        case _:
            yield from program.children[part]
    yield from (value for f in program.callees(part) for value in returned(program, f))
