"""Take the GPU's branch of each check for a GPU, and drop the fallback, assert or exit."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import loads, parameter_of, stores, variable_of
from placefix.training.program import Program
from placefix.training.variables import is_imported

NAME = "availability"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    settled = [name for name, answer in spelling.calls.items() if answer == "True"]
    for call in program.calls(*settled):
        draft = Draft(program, spelling, call)
        flag = assigned_to(program, call)
        if not isinstance(flag, ast.Name) or not _is_constant(program, flag):
            fold(draft, call, True)
        elif uses := [use for use in loads(program, flag) if not _is_shown(program, use)]:
            fold(draft, uses[0], True)  # conditions may nest, so one at a time
        elif loads(program, flag) or (
            isinstance(variable_of(program, flag)[0], ast.Module) and is_imported(program, flag)
        ):
            fold(draft, call, True)
        else:
            draft.delete(program.statement_of(call))
        yield draft.finding(
            f"`{program.code(call)}` is false on {spelling.title}", "take the accelerator's branch"
        )


def _is_shown(program: Program, use: ast.Name) -> bool:
    return isinstance(program.parent[use], ast.FormattedValue)


def _is_constant(program: Program, flag: ast.Name) -> bool:
    scope, _ = variable_of(program, flag)
    if isinstance(scope, ast.ClassDef) or not isinstance(program.parent[flag], ast.Assign):
        return False
    set_outside = filter(is_store, program.attributes(flag.id))
    if parameter_of(program, flag) or (isinstance(scope, ast.Module) and any(set_outside)):
        return False
    return stores(program, flag) == [flag] and not program.is_conditional(flag, scope)
