"""Which files of a project its scripts are made of, by their imports alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from placefix.interpreter.roles import FileRole
from placefix.semantic.graph import Group, ImportGraph
from placefix.semantic.project import ProjectName
from placefix.semantic.search import reachable


def script_files(graph: ImportGraph, group: Group) -> set[Path]:
    """The scripts with all that they use, and the other files that are in no package."""
    roles = dict(_roles(graph, group))
    scripts = (path for path, role in roles.items() if role.is_program and not role.is_test)
    return used_by(graph, scripts) | {path for path in roles if not roles[path].is_in_package}


def used_by(graph: ImportGraph, paths: Iterable[Path]) -> set[Path]:
    """These files, those that define what they import, and so on.

    `from package import name` uses the file that defines the name, and not the whole package.
    """

    def used(path: Path) -> Iterator[Path]:
        imports = graph[path]
        defining = (target.path for target in imports.targets if isinstance(target, ProjectName))
        modules = (module for module in imports.loaded if module.name != "__init__.py")
        return (other for other in (*defining, *modules) if other in graph.project.files)

    return set(reachable(paths, used))


def _roles(graph: ImportGraph, group: Group) -> Iterator[tuple[Path, FileRole]]:
    for path in group:
        if source := graph.project.module(path):
            yield path, FileRole(source, graph.project.layout.is_package(path.parent))
