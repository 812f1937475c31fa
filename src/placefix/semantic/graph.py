"""Which of a project's files are linked by imports, and so may be one program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from placefix.semantic.project import Project, ProjectName
from placefix.semantic.search import reachable


class ImportGraph:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._imports: dict[Path, set[Path]] = {}

    def forget(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._imports.pop(path, None)

    def groups(self, paths: Iterable[Path]) -> Iterator[tuple[Path, ...]]:
        """The connected groups of named files that these belong to."""
        links: dict[Path, set[Path]] = defaultdict(set)
        for importer in self._project.files:
            for imported in self.imports_of(importer):
                links[importer].add(imported)
                links[imported].add(importer)
        seen: set[Path] = set()
        for first in (path for path in sorted(paths) if path not in seen):
            seen.update(group := list(reachable([first], links.__getitem__)))
            yield tuple(sorted(group))

    def imports_of(self, importer: Path) -> set[Path]:
        """The named files that one imports, or imports from."""
        if importer not in self._imports:
            project, found = self._project, set()
            module = project.module(importer)
            for imported in module.imports if module else ():
                target = project.resolve(importer, imported)
                found.add(target.path if isinstance(target, ProjectName) else None)
                found.add(project.locate(importer, imported))
            self._imports[importer] = {path for path in found if path and path in project.files}
        return self._imports[importer]
