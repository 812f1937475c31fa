"""Finds the imports whose last use our own edits removed."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from placefix.engine.footprint import removed
from placefix.engine.suppress import is_protected
from placefix.model.changes import Change, RemoveImport
from placefix.semantic.imports import bindings_of
from placefix.source.file import SourceFile
from placefix.source.notebook import Notebook

_KEPT_ON_PURPOSE = re.compile(r"#.*\b(noqa|pylint)\b")
_WORD = re.compile(r"\w+")


def names_removed(change: Change) -> set[str]:
    """The names that may have lost a use through a change."""
    if not removed(change):
        return set()
    nodes = (node for root in change.nodes for node in ast.walk(root))
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def orphaned_imports(
    file: SourceFile, tree: ast.Module, suspects: set[str], others: Collection[SourceFile]
) -> Iterator[RemoveImport]:
    """`others` are the files that may import this one."""
    if file.path.name == "__init__.py":  # its imports are what the package offers
        return
    statements, unused = [], set(suspects)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            unused.discard(node.id)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            statements.append(node)
        elif isinstance(node, ast.expr | ast.stmt | ast.arg):
            unused.difference_update(_names_in_strings(node))
    probes = {one for node in ast.walk(tree) if isinstance(node, ast.Try) for one in node.body}
    for statement in statements:
        for alias, (name, _) in zip(statement.names, bindings_of(statement), strict=True):
            if name not in unused or statement in probes or _is_marked(file, statement):
                continue
            if not _is_used_elsewhere(file, name, others):
                yield RemoveImport(file, statement, alias)


def _names_in_strings(node: ast.AST) -> Iterable[str]:
    """The uses that are not names: quoted annotations and `__all__`."""
    holder: ast.expr | None = None
    match node:
        case (
            ast.Assign(targets=[ast.Name(id="__all__"), *_])
            | ast.AugAssign(target=ast.Name(id="__all__"))
            | ast.AnnAssign(target=ast.Name(id="__all__"))
        ):
            holder = node.value
        case ast.arg() | ast.AnnAssign():
            holder = node.annotation
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            holder = node.returns
    return _WORD.findall(ast.unparse(holder)) if holder else ()


def _is_marked(file: SourceFile, statement: ast.stmt) -> bool:
    span = file.span(statement)
    rest_of_line = file.text[span.end :].partition("\n")[0]
    return bool(_KEPT_ON_PURPOSE.search(span.text + rest_of_line)) or is_protected(file, span, "")


def _is_used_elsewhere(file: SourceFile, name: str, others: Iterable[SourceFile]) -> bool:
    """Whether another module, or a magic in a notebook, may get at the name through this file."""
    if isinstance(file, Notebook):
        return name in _WORD.findall(file.unread)
    module = re.escape(file.path.stem)
    through = re.compile(
        rf"\b{module}(\.{name}\b|\s+as\b|\s+import\s*(\*|(\([^)]*|(.*\\\r?\n)*.*)\b{name}\b))"
    )
    near = (other.text for other in others if other is not file)
    return any(re.search(rf"\b{name}\b", text) and through.search(text) for text in near)
