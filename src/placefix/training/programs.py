"""The programs of a project, each kept until one of its files changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path

from placefix.interpreter.machine import Interpreter
from placefix.semantic.graph import Group, ImportGraph
from placefix.semantic.syntax import Index, index_of
from placefix.training.program import Program
from placefix.training.selection import ported_alone

Selection = Callable[[ImportGraph, Group], set[Path]]  # the files of a group that a port must read


def all_files(graph: ImportGraph, group: Group) -> set[Path]:
    return set(group)


class Programs:
    """A program has the selected files of a group, and those of the group that a fix has edited."""

    def __init__(self, interpreter: Interpreter, graph: ImportGraph, select: Selection) -> None:
        self._interpreter, self._graph, self._select = interpreter, graph, select
        self._selected: dict[Group, set[Path]] = {}
        self._part: Set[Path] | None = None
        self._is_traced = True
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
            program = self._current[group] = self._program(group)
            self._indices |= {file.path: index_of(tree) for file, tree in program.trees.items()}
        return [self._current[group] for group in groups]

    def confine_to(self, part: Set[Path] | None, *, is_traced: bool = True) -> None:
        """Leave out all other files or, from programs that are not traced, the unedited ones."""
        self._part, self._is_traced = part, is_traced
        self._current.clear()
        self._indices.clear()

    def ported_alone(self) -> dict[Path, bool]:
        """The files to port one by one, in order, and whether a port has to read each."""
        groups = self._graph.groups(self._graph.project.files)
        return {
            path: path in members
            for group in groups
            for members in [self._members(group)]
            for path in ported_alone(self._graph, group, members)
        }

    def affected_by(self, paths: set[Path]) -> set[Path]:
        """The files of the programs that an edit of these changes."""
        ported = paths & self._ported
        return set().union(*map(self._members, self._graph.groups(ported) if ported else ()))

    def forget(self, path: Path) -> None:
        self._indices.pop(path, None)
        self._current = {group: one for group, one in self._current.items() if path not in group}

    def forget_all(self) -> None:
        self._current.clear()

    def _program(self, group: Group) -> Program:
        members = sorted(self._members(group))
        traced = self._interpreter.interpret(members if self._is_traced else ()).alone()
        untraced = () if self._is_traced else map(self._graph.project.module, members)
        return Program(self._graph, group, traced, filter(None, untraced))

    def _members(self, group: Group) -> set[Path]:
        if (selected := self._selected.get(group)) is None:
            selected = self._selected[group] = self._select(self._graph, group)
            self._ported.update(group)
        files = self._graph.project.files
        paths = group if self._part is None else self._part & {*group}
        return {one for one in paths if files[one].history or (one in selected and self._is_traced)}
