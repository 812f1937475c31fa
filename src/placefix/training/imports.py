"""What a file calls a module, and where its imports end."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.scopes import lookup
from placefix.training.program import Program


def _global_imports(program: Program, tree: ast.Module) -> Iterator[ast.alias]:
    """The imports that surely bind a global: at the top level, or in a `try` there."""
    for top in tree.body:
        for statement in top.body if isinstance(top, ast.Try) else [top]:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                yield from statement.names


def imported_as(program: Program, module: str, near: ast.AST) -> str | None:
    """`pt` after `import torch as pt`, unless a local variable hides it at this node."""
    for alias in _global_imports(program, tree := program.tree_of(near)):
        name = alias.asname or alias.name
        is_whole = program.imported_by(alias).qualified_name == module and "." not in name
        if is_whole and (near is tree or lookup(program, name, near).scope is tree):
            return name
    return None


def after_imports(program: Program, statement: ast.stmt) -> ast.stmt:
    """The first top-level statement, up to this one, that can use PyTorch."""
    tree = program.tree_of(statement)
    top = next(s for s in tree.body if program.is_within(statement, s))
    torch = (
        alias
        for alias in _global_imports(program, tree)
        if program.imported_by(alias).package in ("torch", "torch_xla")
    )
    earlier, first = program.before(top), next(torch, None)
    holder = next((n for n, s in enumerate(earlier) if first and program.is_within(first, s)), 0)
    later = [*earlier[holder + 1 :], top]
    return next(s for s in later if not isinstance(s, ast.Import | ast.ImportFrom) or s is top)
