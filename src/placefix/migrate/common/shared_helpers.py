"""Keep one copy of a helper that several files need, in a module that they already import."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, definition_of_helper
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import AddImport
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import start
from placefix.semantic.scopes import identifier
from placefix.source.file import SourceFile
from placefix.training.imports import (
    importable_files,
    imported_files,
    imports_package,
    imports_through,
)
from placefix.training.program import Program

NAME = "shared-helpers"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for name, template in spelling.helpers.items() if len(program.trees) > 1 else ():
        copies = {
            file: copy
            for file, tree in program.trees.items()
            if (copy := definition_of_helper(tree, template)) and identifier(copy) == name
        }
        users = _users_by_home(program, {f: c for f, c in copies.items() if f.is_edited(c)})
        homes = (
            home
            for home in users
            if home in copies or (len(users[home]) > 1 and _can_hold(program, spelling, home))
        )
        for home in sorted(homes, key=lambda one: _rank(program, one, users, one in copies)):
            draft = Draft(program, spelling, copies[next(iter(users[home]))])
            if draft.helper(name, program.trees[home].body[-1]) == name:
                for user, module in users[home].items():
                    draft.delete(copies[user])
                    draft.changes.append(AddImport(user, module, name))
                yield draft.finding(f"`{name}` is written more than once", "import it")
                break


def _users_by_home(
    program: Program, copies: dict[SourceFile, ast.stmt]
) -> dict[SourceFile, dict[SourceFile, str]]:
    """For each module, the files that could import the helper from it, and their name for it."""
    found: dict[SourceFile, dict[SourceFile, str]] = {}
    for user, copy in copies.items():
        uses = program.names(program.trees[user], identifier(copy) or "")
        for home, (module, statement) in importable_files(program, user).items():
            is_in_time = all(start(statement) < start(use) for use in uses)
            if is_in_time and user not in imports_through(program, home):
                found.setdefault(home, {})[user] = module
    return found


def _can_hold(program: Program, spelling: Spelling, home: SourceFile) -> bool:
    """Whether no script that does without the helper's library would come to need it."""
    package = spelling.backend or "torch"
    importers = (file for file in program.trees if home in imported_files(program, file))
    is_available = imports_package(program, home, package) or all(
        imports_package(program, file, package) for file in importers
    )
    has_code = any(isinstance(s, ast.FunctionDef | ast.ClassDef) for s in program.trees[home].body)
    return is_available and has_code and home.path.name != "__init__.py"


def _rank(
    program: Program,
    home: SourceFile,
    users: dict[SourceFile, dict[SourceFile, str]],
    has_it: bool,
) -> tuple[object, ...]:
    """The best comes first. A module of utilities has more functions than classes."""
    kinds = [type(statement) for statement in program.trees[home].body]
    classes_over_functions = kinds.count(ast.ClassDef) - kinds.count(ast.FunctionDef)
    return -len(users[home]) - has_it, not has_it, classes_over_functions, home.path
