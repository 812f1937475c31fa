"""The expressions that a value comes from, across variables, attributes and calls."""

from __future__ import annotations

import ast

from placefix.semantic.flow import assigned_value, reaching, returned
from placefix.semantic.scopes import parameter_of
from placefix.training.program import Program
from placefix.training.variables import definitions, passed


def alternatives(program: Program, node: ast.expr) -> list[ast.expr]:
    """The expressions that `node` may evaluate to, through conditions, tables and definitions."""
    queue, found = [node], []
    for value in queue:
        earlier: list[ast.expr] | None
        match value:
            case ast.IfExp(_, body, orelse):
                earlier = [body, orelse]
            case ast.Subscript(table):
                earlier = [table]
            case ast.Dict(_, earlier):
                pass
            case _:
                earlier = definitions(program, value)
        queue += (one for one in earlier or () if one not in queue)
        found += [] if earlier else [value]
    return found


def inputs_of(program: Program, node: ast.expr) -> list[ast.AST]:
    """Every expression and parameter that may go into the value of `node`."""
    queue: list[ast.AST] = [node]
    seen = set(queue)
    for part in queue:
        earlier: list[ast.AST | None] = [*program.children[part]]
        if isinstance(part, ast.Name):
            earlier += (assigned_value(program, store) for store in reaching(program, part))
            earlier.append(parameter_of(program, part))
        elif isinstance(part, ast.arg):
            callers = program.callers(program.scope_of(part))
            earlier = [passed(program, call, part) for call in callers]
        elif isinstance(part, ast.Attribute) and not program.name_of(part):
            # The other fields of the object do not go into this one.
            earlier = [assigned_value(program, same) for same in program.attributes(part.attr)]
        earlier += (value for f in program.callees(part) for value in returned(program, f))
        queue += (fresh := [one for one in dict.fromkeys(earlier) if one and one not in seen])
        seen.update(fresh)
    return queue
