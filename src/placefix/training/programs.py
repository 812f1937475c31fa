"""The programs of a project, each kept until one of its files changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from placefix.interpreter.machine import Interpreter
from placefix.semantic.graph import Group, ImportGraph
from placefix.semantic.syntax import Index, index_of
from placefix.training.program import Program

Selection = Callable[[ImportGraph, Group], set[Path]]  # the files of a group that a port must read


def all_files(graph: ImportGraph, group: Group) -> set[Path]:
    return set(group)


class Programs:
    """A program has the selected files of a group, and those of the group that a fix has edited."""

    def __init__(self, interpreter: Interpreter, graph: ImportGraph, select: Selection) -> None:
        self._interpreter, self._graph, self._select = interpreter, graph, select
        self._selected: dict[Group, set[Path]] = {}
        self._ported: set[Path] = set()  # the files of those groups
        self._current: dict[Group, Program] = {}
        self._indices: dict[Path, Index] = {}  # kept so that an edit elsewhere does not free them

    def __iter__(self) -> Iterator[Program]:
        """Those that are at hand."""
        return iter(self._current.values())

    def of(self, paths: Iterable[Path]) -> list[Program]:
        """The separate programs that these files are in. What one does says nothing of another."""
        groups = self._graph.groups(paths)
        for group in (group for group in groups if group not in self._current):
            traced = self._interpreter.interpret(self._members(group)).alone()
            program = self._current[group] = Program(self._graph, group, traced)
            self._indices |= {file.path: index_of(tree) for file, tree in program.trees.items()}
        return [self._current[group] for group in groups]

    def affected_by(self, paths: set[Path]) -> set[Path]:
        """The files of the programs that an edit of these changes."""
        ported = paths & self._ported
        return set().union(*map(self._members, self._graph.groups(ported) if ported else ()))

    def forget(self, path: Path) -> None:
        self._indices.pop(path, None)
        self._current = {group: one for group, one in self._current.items() if path not in group}

    def forget_all(self) -> None:
        self._current.clear()

    def _members(self, group: Group) -> set[Path]:
        if group not in self._selected:
            self._selected[group] = self._select(self._graph, group)
            self._ported.update(group)
        edited = (file.path for file in self._graph.project.files.values() if file.history)
        return self._selected[group].union(frozenset(edited).intersection(group))
