"""One workspace folder: its files on disk, with the open buffers laid over them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from placefix.analysis.project import Project
from placefix.engine.findings import find, key, screen
from placefix.engine.settings import chosen
from placefix.model.finding import Finding
from placefix.model.settings import Settings
from placefix.rules import all_rules
from placefix.source.discover import discover
from placefix.source.file import SourceFile
from placefix.source.read import read_if_possible

CONTEXT_LIMIT = 2_000_000  # characters of other code that are analysed for one open file

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+([\w., \t]+)?", re.MULTILINE)
_WORD = re.compile(r"\w+")

Stamp = tuple[int, int] | None


class Folder:
    """Files are parsed only when needed. With no `root`, it is for a file outside the workspace."""

    def __init__(self, root: Path | None, settings: Settings) -> None:
        self.root, self.settings = root, settings
        self._open: set[Path] = set()
        self._stamps: dict[Path, Stamp] = {}  # of files and of their folders
        self._imports: dict[Path, tuple[SourceFile, set[str]]] = {}
        self.project = Project(self._discover(root) if root else (), read=self._read)

    def lay_over(self, file: SourceFile) -> None:
        self._open.add(file.path)
        known = self.project.files.get(file.path)
        if known is None or known.text != file.text or type(file) is not SourceFile:
            self.project.update(file)

    def close(self, path: Path) -> None:
        self._open.discard(path)
        self._reload(path)

    def follow_disk(self) -> None:
        """Take in what other programs did, since not every editor tells."""
        moved = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        for path in moved:
            self._stamps[path] = _stamp(path)
            if path.is_dir():
                for file in self._discover(path):
                    if file.path not in self.project.files:
                        self.project.update(file)
            elif path not in self._open:
                self._reload(path)

    def context(self, path: Path) -> list[Path]:
        """The files to analyse for one: all, or in a large folder its nearest importers."""
        files = self.project.files
        if self.size(files) <= CONTEXT_LIMIT:
            return sorted(files)
        importers = defaultdict(list)
        for other in sorted(files):
            for name in self._imported_names(files[other]):
                importers[name].append(other)
        found, room = {path: None}, CONTEXT_LIMIT
        queue = [path]
        for module in queue:
            name = module.parent.name if module.stem == "__init__" else module.stem
            for other in importers.pop(name, ()):
                if other not in found and len(files[other].text) <= room:
                    room -= len(files[other].text)
                    found[other] = None
                    queue.append(other)
        return queue

    def size(self, paths: Iterable[Path]) -> int:
        return sum(len(self.project.files[path].text) for path in paths)

    def findings(self, paths: Iterable[Path], settings: Settings) -> list[Finding]:
        """What the analysis of some files finds, in any file."""
        rules = chosen(all_rules().values(), settings)
        found, _ = find(self.project.analyze, tuple(sorted(paths)), rules)
        return sorted(screen(found, self.project.files).values(), key=key)

    def _imported_names(self, file: SourceFile) -> set[str]:
        """A cheap guess that errs towards more."""
        if self._imports.get(file.path, (None,))[0] is not file:
            words = (
                word
                for line in _IMPORT.findall(file.text)
                for word in _WORD.findall(" ".join(line))
            )
            self._imports[file.path] = file, set(words)
        return self._imports[file.path][1]

    def _discover(self, folder: Path) -> list[SourceFile]:
        found = discover([folder], self.settings.exclude, self.settings.root).files
        # An editor cannot apply edits to the cells of a notebook that is not open.
        files = [file for file in found if file.path.suffix == ".py"]
        paths = {file.path for file in files}
        parents = {
            parent for path in {path.parent for path in paths} for parent in (path, *path.parents)
        }
        for path in {folder, *paths, *(one for one in parents if one.is_relative_to(folder))}:
            self._stamps.setdefault(path, _stamp(path))
        return files

    def _read(self, path: Path) -> SourceFile | None:
        self._stamps[path] = _stamp(path)
        return read_if_possible(path)

    def _reload(self, path: Path) -> None:
        known = self.project.files.get(path)
        file = self._read(path) if known and self.root and path.suffix == ".py" else None
        if not (known and file):
            self.project.remove(path)
        elif file.text != known.text:
            self.project.update(file)


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
