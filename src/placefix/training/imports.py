"""What a file imports, what it calls each module, and where its imports end."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from placefix.semantic.caching import remembered
from placefix.semantic.imports import ImportedName, bindings_of
from placefix.semantic.modules import SourceModule
from placefix.semantic.scopes import lookup
from placefix.semantic.search import reachable
from placefix.training.program import Program


def _global_imports(tree: ast.Module) -> Iterator[ast.Import | ast.ImportFrom]:
    """The imports that surely bind a global: at the top level, or in a `try` there."""
    for top in tree.body:
        for statement in top.body if isinstance(top, ast.Try) else [top]:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                yield statement


def _global_aliases(tree: ast.Module) -> Iterator[ast.alias]:
    return (alias for statement in _global_imports(tree) for alias in statement.names)


def imported_as(program: Program, module: str, near: ast.AST) -> str | None:
    """`pt` after `import torch as pt`, unless a local variable hides it at this node."""
    for alias in _global_aliases(tree := program.tree_of(near)):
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
        for alias in _global_aliases(tree)
        if program.imported_by(alias).package in ("torch", "torch_xla")
    )
    earlier, first = program.before(top), next(torch, None)
    holder = next((n for n, s in enumerate(earlier) if first and program.is_within(first, s)), 0)
    later = [*earlier[holder + 1 :], top]
    return next(s for s in later if not isinstance(s, ast.Import | ast.ImportFrom) or s is top)


def imported_modules(program: Program, path: Path) -> list[SourceModule]:
    """The named files that one imports outright."""
    return list(filter(None, map(program.graph.project.module, program.graph[path].outright)))


@remembered
def imports_through(program: Program, path: Path) -> set[Path]:
    """The file, and all that importing it runs of the named files, its package included."""
    return set(reachable([path], lambda importer: _run_on_import(program, importer)))


@remembered
def _run_on_import(program: Program, importer: Path) -> list[Path]:
    project = program.graph.project
    package = project.locate(importer, ImportedName("", level=1))
    above = [package] if package and package in project.files else []
    return [*program.graph[importer].outright, *above]


def importable_files(program: Program, path: Path) -> dict[Path, tuple[str, ast.stmt]]:
    """The files that one imports outright or through others, with its name for each, and when."""
    outright, root = program.graph[path].outright, path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    found = dict(outright)
    if root == path.parent and path in program.imported_paths:
        return found  # its folder may not be on the search path
    for first, (_, statement) in outright.items():
        for other in imports_through(program, first) - found.keys():
            name = _dotted_name(program, root, other)
            if name and program.graph.project.locate(path, ImportedName(name)) == other:
                found[other] = name, statement
    return found


@remembered
def _dotted_name(program: Program, root: Path, path: Path) -> str | None:
    is_named = path.is_relative_to(root) and path.stem != "__init__"
    return ".".join(path.relative_to(root).with_suffix("").parts) if is_named else None


def imports_package(source: SourceModule, package: str) -> bool:
    statements = _global_imports(source.tree)
    return any(name.package == package for one in statements for _, name in bindings_of(one))
