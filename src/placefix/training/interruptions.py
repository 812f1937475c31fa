"""What a program does after an error or Ctrl-C has cut a loop short."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.conditions import gives_up
from placefix.semantic.scopes import mentions, parameter_of
from placefix.semantic.search import reachable
from placefix.training.accesses import access_of, touches
from placefix.training.program import Program
from placefix.training.variables import definitions, is_shared
from placefix.training.work import reach

Catcher = ast.Try | ast.With


def catchers_around(program: Program, node: ast.AST) -> Iterator[Catcher]:
    """Each `try` and `with suppress(...)` that an error here would reach, in callers too."""
    for site in reachable([node], lambda inner: program.callers(program.scope_of(inner))):
        for outer in program.enclosing(site):
            if (
                isinstance(outer, Catcher)
                and _catches(program, outer)
                and any(program.is_within(site, statement) for statement in outer.body)
            ):
                yield outer


def _catches(program: Program, statement: Catcher) -> bool:
    return isinstance(statement, ast.Try) or any(
        program.called(item.context_expr) == "contextlib.suppress" for item in statement.items
    )


def carries_on(program: Program, catcher: Catcher) -> bool:
    """Whether the code after it can run after an error."""
    if isinstance(catcher, ast.With):
        return _catches(program, catcher)
    return not all(gives_up(program, handler.body[-1]) for handler in catcher.handlers)


def _cleanup(catcher: Catcher) -> list[ast.AST]:
    return [*catcher.handlers, *catcher.finalbody] if isinstance(catcher, ast.Try) else []


def exposes(program: Program, catcher: Catcher, local: ast.Name) -> bool:
    """Whether a local variable can be used as an error within this statement left it."""
    uses = (
        name
        for name in mentions(program, local)
        if not any(program.is_within(name, statement) for statement in catcher.body)
    )
    if carries_on(program, catcher):
        return any(uses)
    return any(program.is_within(use, part) for use in uses for part in _cleanup(catcher))


def is_seen_unfinished(program: Program, target: ast.expr, loop: ast.AST) -> bool:
    """Whether the program may use this object after an error in the loop that fills it."""
    access = access_of(target)
    for catcher in catchers_around(program, loop):
        if access and _is_own(program, access.root):
            if program.is_within(loop, catcher) and exposes(program, catcher, access.root):
                return True
        elif carries_on(program, catcher) or touches(
            program, reach(program, _cleanup(catcher)), target
        ):
            return True
    return False


def _is_own(program: Program, name: ast.Name) -> bool:
    """Whether it is a local variable that is no other name for something that outlives it."""
    if parameter_of(program, name) or is_shared(program, name):
        return False
    values = definitions(program, name) or ()
    return not any(isinstance(v, ast.Name | ast.Attribute | ast.Subscript) for v in values)
