"""One file of the project, and what its imports refer to."""

from __future__ import annotations

import ast
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from placefix.analysis.facts import Observations
from placefix.analysis.frames import Frame, Run, Variables
from placefix.analysis.values import External, Function, Import, Namespace, Opaque, Value
from placefix.source.file import SourceFile

if TYPE_CHECKING:
    from placefix.analysis.project import Project

_MAY_USE_TORCH = re.compile(r"import [^\n]*\bTensor\b")
_TRAINS = re.compile(r"^[^>#\n]*(?:\.backward|DataLoader)\(", re.MULTILINE)
_PARENTS_SEARCHED = 3


class Module:
    def __init__(self, project: Project, file: SourceFile, tree: ast.Module) -> None:
        self.project, self.file, self.tree = project, file, tree
        self.observations = Observations(project.is_traced)
        self.functions: list[Function] = []
        self.star_imports: list[Import] = []
        self.importers: set[Path] = set()
        self.frame = Frame(Run(self, None), self, None)
        self.has_started = self.is_finished = False
        text = file.text
        self.uses_torch = "torch" in text or "cuda" in text or bool(_MAY_USE_TORCH.search(text))
        self.uses_numpy = "numpy" in text or "pandas" in text
        self.may_choose_device = self.uses_torch or "import" in text
        self.trains = (
            bool(_TRAINS.search(text)) if "backward(" in text or "DataLoader(" in text else False
        )

    @property
    def variables(self) -> Variables:
        return self.frame.variables

    def lookup(self, name: str, asking: frozenset[Module] = frozenset()) -> Value | None:
        """The value of a global, which may come from a star import."""
        value = self.variables.get(name)
        if value is not None or self in asking:
            return value
        for star in reversed(self.star_imports):
            source = resolve(star)
            if type(source) is Namespace:
                value = source.module.lookup(name, asking | {self})
                if value is not None:
                    return value
        return None


@cache
def external(name: str) -> External:
    return External(name)


def resolve(name: Import) -> Value:
    if name.resolved is None:
        name.resolved = Opaque()  # the answer while a cycle of re-exports is being followed
        name.resolved = _resolve(name)
    return name.resolved


def member(importer: Module, module: Module, name: str) -> Value:
    value = module.lookup(name)
    if type(value) is Import and value.importer is module and value.member == name:
        # `from . import layers` in a package's own `__init__.py` names the submodule.
        value = None if value.level == 1 and not value.path else value
    if value is not None:
        return resolve(value) if type(value) is Import else value
    if module.file.path.name == "__init__.py":
        return _namespace(importer, module.file.path.parent / name) or Opaque()
    return Opaque()


def find(name: Import) -> Module | None:
    """The project's module that an import names, without running it."""
    found = (name.importer.project.module_at(stem) for stem in _candidates(name))
    return next(filter(None, found), None)


def _resolve(name: Import) -> Value:
    importer = name.importer
    for stem in _candidates(name):
        if package := _namespace(importer, stem):
            return member(importer, package.module, name.member) if name.member else package
        if name.member and (submodule := _namespace(importer, stem / name.member)):
            return submodule  # of a folder with no `__init__.py`
    if name.level:
        return Opaque()
    return external(f"{name.path}.{name.member}" if name.member else name.path)


def _namespace(importer: Module, stem: Path) -> Namespace | None:
    module = importer.project.module_at(stem)
    if module is None:
        return None
    module.importers.add(importer.file.path)
    importer.project.start(module)
    return Namespace(module)


def _candidates(name: Import) -> list[Path]:
    """Where the imported module may be, as paths without `.py`."""
    path, parts = name.importer.file.path, name.path.split(".") if name.path else []
    if name.level:
        return [path.parents[min(name.level, len(path.parents)) - 1].joinpath(*parts)]
    return [root.joinpath(*parts) for root in name.importer.project.roots(path.parent, parts[0])]


def search_path(folder: Path) -> list[Path]:
    """The folders that a program in `folder` is likely to import from."""
    top = folder
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    above = [top, *top.parents[:_PARENTS_SEARCHED]]
    return [*above, *(parent / "src" for parent in above), *([folder] if folder != top else [])]
