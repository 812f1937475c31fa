"""One file of the project, and what its imports refer to."""

from __future__ import annotations

import ast
import builtins
import re
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from placefix.interpreter import stars
from placefix.interpreter.facts import Observations
from placefix.interpreter.frames import Frame, Run, Variables
from placefix.interpreter.values import External, Function, Import, Namespace, Unknown, Value
from placefix.model.changes import FunctionNode
from placefix.source.file import SourceFile

if TYPE_CHECKING:
    from placefix.interpreter.project import Project

_IMPORTS_TORCH = re.compile(r"(?:import|from) torch\b(?!`)")
_IMPORTS_TENSOR = re.compile(r"import (?:[\w, ]+|\([^)]*)\bTensor\b")
_TRAINS = re.compile(r"^[^>#\n]*(?:\.backward|DataLoader)\(", re.MULTILINE)
_PARENTS_SEARCHED = 3


class Module:
    def __init__(self, project: Project, file: SourceFile, tree: ast.Module) -> None:
        self.project, self.file, self.tree = project, file, tree
        self.observations = Observations(project.is_traced)
        self.functions: list[Function] = []
        self.star_imports: list[Import] = []
        self._starred: list[Path | None] = []
        self.released: dict[tuple[int, int], FunctionNode] = {}
        self._counted = 0
        self._data_names: list[str] = []
        self.importers: set[Path] = set()
        self.has_started = self.is_finished = False
        text = file.text
        self.uses_torch = uses_torch(text)
        self.uses_numpy = "numpy" in text or "pandas" in text
        self.trains = (
            bool(_TRAINS.search(text)) if "backward(" in text or "DataLoader(" in text else False
        )
        self.is_test = file.path.name.startswith("test_") and (
            "unittest" in text or "pytest" in text or file.path.parent.name in ("test", "tests")
        )
        self.frame = Frame(Run(self, None), self, None)

    @cached_property
    def is_program(self) -> bool:
        """Whether its top level may start a run on a device, which is worth following in full."""
        text = self.file.text
        if not (self.file.path.parent / "__init__.py").is_file():
            return True
        return self.trains or ("__main__" in text and ("cuda" in text or not self.uses_torch))

    @property
    def variables(self) -> Variables:
        return self.frame.variables

    def lookup(self, name: str, asker: Module | None = None) -> Value | None:
        """The value of a global, which may come from a star import.

        Only the asker comes to depend on the module that has it, not the packages in between:
        through those, an edit to any file would outdate every other.
        """
        value = self.frame.variables.get(name)
        if value is not None or not self.star_imports:
            return value
        if source := stars.provider(self, name):
            source.importers.add((asker or self).file.path)
            return source.variables[name]
        last = self.star_imports[-1].path
        is_from_torch = last.partition(".")[0] == "torch" and not hasattr(builtins, name)
        return external(f"{last}.{name}") if is_from_torch else None

    def data(self) -> Variables:
        """A snapshot of the globals other than functions, of which there may be thousands."""
        variables = self.frame.variables
        if self._counted != len(variables):
            self._counted = len(variables)
            self._data_names = [n for n, value in variables.items() if type(value) is not Function]
        return {name: variables[name] for name in self._data_names if name in variables}

    def starred_paths(self) -> list[Path]:
        self._starred += map(locate, self.star_imports[len(self._starred) :])
        return [path for path in self._starred if path]


def uses_torch(text: str) -> bool:
    return (
        ("torch" in text and bool(_IMPORTS_TORCH.search(text)))
        or ("torch." in text and "import *" in text)
        or ".cuda(" in text
        or ".to(" in text
        or ("Tensor" in text and bool(_IMPORTS_TENSOR.search(text)))
    )


@cache
def external(name: str) -> External:
    return External(name)


def resolve(name: Import) -> Value:
    if name.resolved is None:
        name.resolved = Unknown()  # the answer while a cycle of re-exports is being followed
        name.resolved = _resolve(name)
    return name.resolved


def member(importer: Module, module: Module, name: str) -> Value:
    value = module.lookup(name, importer)
    if type(value) is Import and value.importer is module and value.member == name:
        # `from . import layers` in a package's own `__init__.py` names the submodule.
        value = None if value.level == 1 and not value.path else value
    if value is not None:
        return resolve(value) if type(value) is Import else value
    if module.file.path.name == "__init__.py":
        return _namespace(importer, module.file.path.parent / name) or Unknown()
    return Unknown()


def locate(name: Import) -> Path | None:
    """The project's file that an import names."""
    return next(filter(None, map(name.importer.project.path_at, _candidates(name))), None)


def _resolve(name: Import) -> Value:
    importer = name.importer
    for stem in _candidates(name):
        if package := _namespace(importer, stem):
            return member(importer, package.module, name.member) if name.member else package
        if name.member and (submodule := _namespace(importer, stem / name.member)):
            return submodule  # of a folder with no `__init__.py`
    if name.level:
        return Unknown()
    return external(f"{name.path}.{name.member}" if name.member else name.path)


def _namespace(importer: Module, stem: Path) -> Namespace | None:
    path = importer.project.path_at(stem)
    module = importer.project.module(path) if path else None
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
