"""The files of a project, and what an import in one of them refers to."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from placefix.semantic.imports import ImportedName
from placefix.semantic.modules import Address, SourceModule
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.source.syntax import parse

Reader = Callable[[Path], SourceFile | None]

_NEVER_LOCAL = sys.stdlib_module_names | {"torch", "torch_xla", "numpy", "tqdm"}
_PARENTS_SEARCHED = 3
_STAR_IMPORT = re.compile(r"import[\s\\]*\*")


@dataclass(frozen=True, slots=True)
class LibraryName:
    """Something from outside the project."""

    qualified_name: str


@dataclass(frozen=True, slots=True)
class ProjectName:
    """A global that one of the project's files defines; with no `name`, the module itself."""

    path: Path
    name: str | None = None


Target = LibraryName | ProjectName


class Project:
    """The named files, and the others that they import, which are read on demand."""

    def __init__(self, files: Iterable[SourceFile], *, read: Reader) -> None:
        self._files = {file.path: file for file in files}
        self._read = read
        self._modules: dict[Path, SourceModule | None] = {}
        self._problems: dict[Path, FileProblem] = {}
        self._roots: dict[tuple[Path, str], list[Path]] = {}
        self._stems: dict[Path, Path | None] = {}
        self._starred: dict[Path, list[Path | ImportedName]] = {}
        self._globals: dict[tuple[Path, str], Target | None] = {}

    @property
    def files(self) -> Mapping[Path, SourceFile]:
        return self._files

    @property
    def problems(self) -> Mapping[Path, FileProblem]:
        """Why each file that does not parse does not."""
        return self._problems

    def update(self, file: SourceFile) -> None:
        if file.path not in self._files:
            self._forget_layout()
        self._files[file.path] = file
        self._forget(file.path)

    def remove(self, path: Path) -> None:
        self._files.pop(path, None)
        self._forget(path)
        self._forget_layout()

    def module(self, path: Path) -> SourceModule | None:
        if path not in self._modules:
            self._modules[path] = None
            if file := self._files.get(path) or self._read(path):
                try:
                    self._modules[path] = SourceModule(file, parse(file))
                except FileProblem as problem:
                    self._problems[path] = problem
        return self._modules[path]

    def address(self, path: Path, line: int) -> Address:
        return module.address(line) if (module := self.module(path)) else Address(path)

    def unload(self, path: Path) -> None:
        """Free a file's tree, which nothing refers to."""
        if self._modules.get(path):
            del self._modules[path]

    def is_in_package(self, path: Path) -> bool:
        return self._module_at(path.parent) == path.parent / "__init__.py"

    def locate(self, importer: Path, imported: ImportedName) -> Path | None:
        """The project's file that the module part of an import names."""
        return next(filter(None, map(self._module_at, self._candidates(importer, imported))), None)

    def resolve(self, importer: Path, imported: ImportedName) -> Target | None:
        """What an import refers to, through any re-exports; None if that cannot be found."""
        member = imported.member
        for stem in self._candidates(importer, imported):
            if path := self._module_at(stem):
                return self.resolve_member(path, member) if member else ProjectName(path)
            if member and (path := self._module_at(stem / member)):
                return ProjectName(path)  # in a folder with no `__init__.py`
        return None if imported.level else LibraryName(imported.qualified_name)

    def resolve_member(self, path: Path, name: str) -> Target | None:
        """What `module.name` refers to: a global, or a package's submodule."""
        found = self.resolve_global(path, name)
        if not isinstance(found, ProjectName) and path.name == "__init__.py":
            submodule = self._module_at(path.parent / name)
            return ProjectName(submodule) if submodule else found
        return found

    def resolve_global(self, path: Path, name: str) -> Target | None:
        """What a name refers to at the top level of a file, which may have it by a star import."""
        if (path, name) not in self._globals:
            self._globals[path, name] = None  # the answer within a cycle of imports
            self._globals[path, name] = self._find_global(path, name)
        return self._globals[path, name]

    def _find_global(self, path: Path, name: str) -> Target | None:
        module = self.module(path)
        if module is None:
            return None
        if name in module.globals:
            imported = module.globals[name]
            return self.resolve(path, imported) if imported else ProjectName(path, name)
        if path not in self._starred:
            stars = reversed(module.star_imports)
            self._starred[path] = [self.locate(path, star) or star for star in stars]
        for source in (star for star in self._starred[path] if isinstance(star, Path)):
            if self._may_offer(source, name) and (found := self.resolve_global(source, name)):
                return found
        # What a library offers cannot be listed, so only PyTorch is trusted to have the name.
        match self._starred[path]:
            case [ImportedName(package="torch") as last, *_] if name not in vars(builtins):
                return LibraryName(f"{last.module}.{name}")
        return None

    def _may_offer(self, path: Path, name: str) -> bool:
        """Spares parsing the thousand files that one package may star-import."""
        file = self._files.get(path)
        return file is None or name in file.text or bool(_STAR_IMPORT.search(file.text))

    def _candidates(self, importer: Path, imported: ImportedName) -> list[Path]:
        """Where the imported module may be, as paths without `.py`."""
        parts = imported.module.split(".") if imported.module else []
        if imported.level:
            parents = importer.parents
            return [parents[min(imported.level, len(parents)) - 1].joinpath(*parts)]
        key = importer.parent, imported.package
        if key not in self._roots:
            self._roots[key] = self._find_roots(*key)
        return [root.joinpath(*parts) for root in self._roots[key]]

    def _find_roots(self, folder: Path, package: str) -> list[Path]:
        """The folders in which a program in `folder` is likely to find this top-level name."""
        if package in _NEVER_LOCAL:
            is_shadowed = folder / f"{package}.py" in self._files and not self._module_at(folder)
            return [folder] if is_shadowed else []
        top = folder
        while self._module_at(top) == top / "__init__.py" and top != top.parent:
            top = top.parent
        above = [top, *top.parents[:_PARENTS_SEARCHED]]
        roots = dict.fromkeys([*above, *(parent / "src" for parent in above), folder])
        return [r for r in roots if self._module_at(r / package) or (r / package).is_dir()]

    def _module_at(self, stem: Path) -> Path | None:
        if stem not in self._stems:
            paths = (stem / "__init__.py", stem.parent / f"{stem.name}.py")
            self._stems[stem] = next((p for p in paths if p in self._files or p.is_file()), None)
        return self._stems[stem]

    def _forget(self, path: Path) -> None:
        for known in (self._modules, self._problems, self._starred):
            known.pop(path, None)
        self._globals.clear()

    def _forget_layout(self) -> None:
        """A file came or went, so imports may resolve differently."""
        for cache in (self._roots, self._stems, self._starred):
            cache.clear()
