"""Which files of a project its scripts are made of, by their imports alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from placefix.interpreter.roles import FileRole
from placefix.semantic.graph import Group, ImportGraph
from placefix.semantic.project import ProjectName
from placefix.semantic.search import reachable, successors_first

LARGEST_PROGRAM = 50_000  # lines; every round of a port interprets most of a program again


def script_files(graph: ImportGraph, group: Group) -> set[Path]:
    """The scripts with all that they use, and the other files that are in no package."""
    roles = dict(_roles(graph, group))
    scripts = (path for path, role in roles.items() if role.is_program and not role.is_test)
    return used_by(graph, scripts) | {path for path in roles if not roles[path].is_in_package}


def ported_alone(graph: ImportGraph, group: Group, selected: set[Path]) -> list[Path]:
    """Where much is selected, the files that no script uses, each after those that it uses.

    If the scripts use too much of it, that is all of them.
    """

    def is_large(paths: Iterable[Path]) -> bool:
        return sum(graph.project.files[path].line_count for path in paths) > LARGEST_PROGRAM

    if not is_large(selected):
        return []
    scripts = (
        path
        for path, role in _roles(graph, group)
        if (not role.is_in_package or role.source.has_main_guard) and not role.is_test
    )
    together = used_by(graph, scripts)
    together = set() if is_large(together & selected) else together
    in_order = successors_first(group, lambda path: sorted(_used(graph, path)))
    return [path for path in in_order if path not in together]


def used_by(graph: ImportGraph, paths: Iterable[Path]) -> set[Path]:
    """These files, those that define what they import, and so on."""
    return set(reachable(paths, partial(_used, graph)))


def _used(graph: ImportGraph, path: Path) -> Iterator[Path]:
    """`from package import name` uses the file that defines the name, and not the whole package."""
    imports = graph[path]
    defining = (target.path for target in imports.targets if isinstance(target, ProjectName))
    modules = (module for module in imports.loaded if module.name != "__init__.py")
    return (other for other in (*defining, *modules) if other in graph.project.files)


def _roles(graph: ImportGraph, group: Group) -> Iterator[tuple[Path, FileRole]]:
    for path in group:
        if source := graph.project.module(path):
            yield path, FileRole(source, graph.project.layout.is_package(path.parent))
