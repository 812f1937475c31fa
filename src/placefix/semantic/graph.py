"""Which of a project's files are linked by imports, and so may be one program."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from placefix.semantic.imports import ImportedName, bindings_of
from placefix.semantic.project import Project, ProjectName, Target
from placefix.semantic.search import reachable

Group = tuple[Path, ...]


@dataclass(frozen=True)
class Imports:
    """What one file imports."""

    project: Project
    path: Path

    @cached_property
    def targets(self) -> set[Target]:
        """What the imports refer to, through any re-exports."""
        return set(filter(None, (self.project.resolve(self.path, name) for name in self._names)))

    @cached_property
    def linked(self) -> set[Path]:
        """The named files that it imports, or imports from."""
        found = {self.project.locate(self.path, name) for name in self._names}
        found |= {target.path for target in self.targets if isinstance(target, ProjectName)}
        return {path for path in found if path and path in self.project.files}

    @cached_property
    def loaded(self) -> set[Path]:
        """The other files that its imports name, with the packages above them."""
        modules = set()
        for statement in self._statements:
            for module in (names[0] for names in _modules_in(statement)):
                parts = module.module.split(".")
                lengths = range(0 if module.level else 1, len(parts) + 1)
                modules |= {ImportedName(".".join(parts[:n]), level=module.level) for n in lengths}
        found = (self.project.locate(self.path, module) for module in modules)
        return set(filter(None, found)) - {self.path}

    @cached_property
    def outright(self) -> dict[Path, tuple[str, ast.stmt]]:
        """The named files that its top level imports, each with its dotted name and the import."""
        found: dict[Path, tuple[str, ast.stmt]] = {}
        source = self.project.module(self.path)
        for statement in source.tree.body if source else ():
            for modules in _modules_in(statement):
                for module in modules:
                    path = self.project.locate(self.path, module)
                    if path and path in self.project.files:
                        found.setdefault(path, (module.qualified_name, statement))
                        break
        return found

    @property
    def _names(self) -> list[ImportedName]:
        module = self.project.module(self.path)
        return module.imports if module else []

    @property
    def _statements(self) -> list[ast.Import | ast.ImportFrom]:
        module = self.project.module(self.path)
        return module.import_statements if module else []


class ImportGraph:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._imports: dict[Path, Imports] = {}
        self._groups: dict[Path, Group] = {}
        self._outdated: dict[Path, Imports] = {}  # on which the groups rest

    def __getitem__(self, path: Path) -> Imports:
        if path not in self._imports:
            self._imports[path] = Imports(self.project, path)
        return self._imports[path]

    def forget(self, path: Path) -> None:
        if old := self._imports.pop(path, None):
            self._outdated.setdefault(path, old)

    def forget_all(self) -> None:
        self._imports.clear()
        self._groups.clear()

    def groups(self, paths: Iterable[Path]) -> list[Group]:
        """The connected groups of named files that these belong to."""
        outdated, self._outdated = self._outdated, {}
        if not self._groups or any(old.linked != self[one].linked for one, old in outdated.items()):
            self._groups = self._all_groups()
        found = (self._groups.get(path, (path,)) for path in sorted(paths))
        return list({group[0]: group for group in found}.values())

    def _all_groups(self) -> dict[Path, Group]:
        links: dict[Path, set[Path]] = defaultdict(set)
        for importer in self.project.files:
            for imported in self[importer].linked:
                links[importer].add(imported)
                links[imported].add(importer)
        groups: dict[Path, Group] = {}
        for first in (path for path in self.project.files if path not in groups):
            group = tuple(sorted(reachable([first], links.__getitem__)))
            groups |= dict.fromkeys(group, group)
        return groups


def _modules_in(statement: ast.stmt) -> Iterator[list[ImportedName]]:
    """The modules that each name may come from: `a.b` or else `a`, in `from a import b`."""
    if isinstance(statement, ast.Import):
        yield from ([ImportedName(alias.name)] for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom):
        for _, imported in bindings_of(statement):
            names = imported.qualified_name.lstrip("."), imported.module
            yield [ImportedName(name, level=imported.level) for name in names]
