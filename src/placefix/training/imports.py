"""What a file imports, what it calls each module, and where its imports end."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.imports import ImportedName
from placefix.semantic.scopes import lookup
from placefix.semantic.search import reachable
from placefix.source.file import SourceFile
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


@remembered
def imported_files(program: Program, file: SourceFile) -> dict[SourceFile, tuple[str, ast.stmt]]:
    """The program's files that one imports outright, each with its dotted name and the import."""
    found: dict[SourceFile, tuple[str, ast.stmt]] = {}
    for statement in program.trees[file].body:
        for alias in statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ():
            imported = program.imported_by(alias)
            if isinstance(statement, ast.Import):
                modules = [ImportedName(alias.name)]
            else:  # its member may be a module itself
                names = imported.qualified_name.lstrip("."), imported.module
                modules = [ImportedName(name, level=imported.level) for name in names]
            for module in modules:
                if source := program.file_for(file, module):
                    found.setdefault(source, (module.qualified_name, statement))
                    break
    return found


@remembered
def imports_through(program: Program, file: SourceFile) -> set[SourceFile]:
    """The file, and all that importing it runs of the program, its package included."""

    def loaded(importer: SourceFile) -> list[SourceFile]:
        package = program.file_for(importer, ImportedName("", level=1))
        return [*imported_files(program, importer), *filter(None, [package])]

    return set(reachable([file], loaded))


def importable_files(program: Program, file: SourceFile) -> dict[SourceFile, tuple[str, ast.stmt]]:
    """Like `imported_files`, with those that it imports through others and could name itself."""
    found, root = dict(imported_files(program, file)), file.path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    if root == file.path.parent and file.path in program.imported_paths:
        return found  # its folder may not be on the search path
    for first, (_, statement) in imported_files(program, file).items():
        for other in imports_through(program, first):
            if other.path.is_relative_to(root) and other.path.stem != "__init__":
                name = ".".join(other.path.relative_to(root).with_suffix("").parts)
                if program.file_for(file, ImportedName(name)) is other:
                    found.setdefault(other, (name, statement))
    return found


def imports_package(program: Program, file: SourceFile, package: str) -> bool:
    aliases = _global_imports(program, program.trees[file])
    return any(program.imported_by(alias).package == package for alias in aliases)
