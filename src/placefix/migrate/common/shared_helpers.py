"""Keep one copy of a helper that several files need, in a module that they already import."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from placefix.migrate.common.draft import Draft, definition_of_helper
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import AddImport
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import start
from placefix.semantic.scopes import identifier
from placefix.source.file import SourceFile
from placefix.training.imports import (
    importable_files,
    imports_package,
    imports_through,
)
from placefix.training.program import Program

NAME = "shared-helpers"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for name, template in spelling.helpers.items() if len(program.group) > 1 else ():
        copies = {
            file: copy
            for file, tree in program.trees.items()
            if (copy := definition_of_helper(tree, template)) and identifier(copy) == name
        }
        users = _users_by_home(program, {f: c for f, c in copies.items() if f.is_edited(c)})
        homes = (
            home
            for home in users
            if home.file in copies or (len(users[home]) > 1 and _can_hold(program, spelling, home))
        )
        for home in sorted(homes, key=lambda one: _rank(one, len(users[one]), one.file in copies)):
            draft = Draft(program, spelling, copies[next(iter(users[home]))])
            at_home = Draft(program.syntax_of(home), spelling, home.tree.body[-1])
            if at_home.helper(name, at_home.at) == name:
                draft.changes += at_home.changes
                for user, module in users[home].items():
                    draft.delete(copies[user])
                    draft.changes.append(AddImport(user, module, name))
                yield draft.finding(f"`{name}` is written more than once", "import it")
                break


def _users_by_home(
    program: Program, copies: dict[SourceFile, ast.stmt]
) -> dict[SourceModule, dict[SourceFile, str]]:
    """For each module, the files that could import the helper from it, and their name for it."""
    found: dict[SourceModule, dict[SourceFile, str]] = {}
    for user, copy in copies.items():
        uses = program.names(program.trees[user], identifier(copy) or "")
        for path, (module, statement) in importable_files(program, user.path).items():
            is_in_time = all(start(statement) < start(use) for use in uses)
            home = program.graph.project.module(path)
            if home and is_in_time and user.path not in imports_through(program, path):
                found.setdefault(home, {})[user] = module
    return found


def _can_hold(program: Program, spelling: Spelling, home: SourceModule) -> bool:
    """Whether no script that does without the helper's library would come to need it."""
    package, path = spelling.backend or "torch", home.file.path
    importers = (other for other in program.group if path in program.graph[other].outright)
    is_available = imports_package(home, package) or all(
        imports_package(source, package)
        for source in filter(None, map(program.graph.project.module, importers))
    )
    has_code = any(isinstance(s, ast.FunctionDef | ast.ClassDef) for s in home.tree.body)
    return is_available and has_code and path.name != "__init__.py"


def _rank(home: SourceModule, users: int, has_it: bool) -> tuple[int, bool, int, Path]:
    """The best comes first. A module of utilities has more functions than classes."""
    kinds = [type(statement) for statement in home.tree.body]
    classes_over_functions = kinds.count(ast.ClassDef) - kinds.count(ast.FunctionDef)
    return -users - has_it, not has_it, classes_over_functions, home.file.path
