"""One parsed file, and what can be said of it without visiting every expression."""

from __future__ import annotations

import ast
import re
from functools import cached_property

from placefix.model.changes import FunctionNode
from placefix.semantic.imports import STAR, ImportedName, bindings_of, statements_in
from placefix.source.file import SourceFile


class SourceModule:
    def __init__(self, file: SourceFile, tree: ast.Module) -> None:
        self.file = file
        self.outline = tree  # in which function bodies may be missing; `tree` has them all
        self._dropped: dict[tuple[int, int], FunctionNode] = {}
        self._is_pinned = False

    @property
    def tree(self) -> ast.Module:
        """The whole tree, which stays whole from now on."""
        self._is_pinned = True
        self.restore_bodies()
        return self.outline

    def drop_body(self, function: FunctionNode) -> None:
        """Free a function's syntax, which is most of the memory that a large library takes."""
        if not self._is_pinned:
            self._dropped[function.lineno, function.col_offset] = function
            function.body = []

    def restore_bodies(self) -> None:
        for parsed in self._statements_anew() if self._dropped else ():
            emptied = self._dropped.pop((parsed.lineno, parsed.col_offset), None)
            if emptied and isinstance(parsed, FunctionNode):
                emptied.body = parsed.body

    def _statements_anew(self) -> list[ast.stmt]:
        return list(statements_in(self.file.parse().body, into_definitions=True))

    @cached_property
    def imports(self) -> list[ImportedName]:
        """All that the file imports, in functions too."""
        self.restore_bodies()
        return [
            imported
            for statement in statements_in(self.outline.body, into_definitions=True)
            if isinstance(statement, ast.Import | ast.ImportFrom)
            for _, imported in bindings_of(statement)
        ]

    @cached_property
    def packages(self) -> frozenset[str]:
        return frozenset(imported.package for imported in self.imports)

    @cached_property
    def globals(self) -> dict[str, ImportedName | None]:
        """Each top-level name, and its first import if nothing else binds it before."""
        found: dict[str, ImportedName | None] = {}
        for statement in statements_in(self.outline.body, into_definitions=False):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for name, imported in bindings_of(statement):
                    found.setdefault(name, imported)
            for name in _defined_by(statement):
                found.setdefault(name, None)
        found.pop(STAR, None)
        return found

    @cached_property
    def star_imports(self) -> list[ImportedName]:
        return [
            imported
            for statement in statements_in(self.outline.body, into_definitions=False)
            if isinstance(statement, ast.ImportFrom)
            for name, imported in bindings_of(statement)
            if name == STAR
        ]

    @cached_property
    def has_main_guard(self) -> bool:
        return any(isinstance(s, ast.If) and is_main_guard(s.test) for s in self.outline.body)

    def uses_member(self, *names: str) -> bool:
        """Whether the code reads an attribute, or imports a member, that has one of these names."""
        text = self.file.text
        if not (written := [name for name in names if name in text]):
            return False
        if any(imported.member in names for imported in self.imports):
            return True
        # The search only spares the walk: code without such text has no such attribute.
        if not re.search(rf"\.[\s\\]*(?:{'|'.join(written)})\b", text):
            return False
        self.restore_bodies()
        return any(type(n) is ast.Attribute and n.attr in names for n in ast.walk(self.outline))


def is_main_guard(test: ast.expr) -> bool:
    """`__name__ == "__main__"`, either way round."""
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq() | ast.In()]) | ast.Compare(
            _, [ast.Eq()], [ast.Name("__name__")]
        ):
            return True
    return False


def _defined_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign(targets):
            pass
        case ast.AnnAssign(target) | ast.For(target):
            targets = [target]
        case ast.With(items):
            targets = [item.optional_vars for item in items if item.optional_vars]
        case _:
            return []
    names = (node for target in targets for node in ast.walk(target))
    return [node.id for node in names if type(node) is ast.Name and type(node.ctx) is ast.Store]
