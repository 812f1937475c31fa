"""One workspace folder: its files on disk, with the open buffers laid over them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from placefix.analysis import Analysis
from placefix.engine.checker import checked
from placefix.engine.findings import find, key, screen
from placefix.engine.settings import chosen
from placefix.model.finding import Finding
from placefix.model.settings import Settings
from placefix.rules import all_rules
from placefix.source.discover import Search, exclusions
from placefix.source.file import SourceFile
from placefix.source.ignore import is_tool_folder
from placefix.source.read import read_if_possible

CONTEXT_LIMIT = 2_000_000  # characters of other code that are analysed for one open file

_IMPORT = re.compile(r"(?:from[\s\\\w.]{1,200}?)?import\b(?:[ \t]*\([^)]*|(?:.*\\\r?\n)*.*)")
_OUTLINE = re.compile(r"^[^\s#].*|^[ \t]+(?:from|import) .*", re.MULTILINE)
_WORD = re.compile(r"\w+")

Stamp = tuple[int, int] | None


class Folder:
    """Files are parsed only when needed. With no `root`, it is for a file outside the workspace."""

    def __init__(self, root: Path | None, settings: Settings) -> None:
        self.root, self.settings = root, settings
        self._open: set[Path] = set()
        self._listed: set[Path] = set()  # what `placefix check` would read
        self._stamps: dict[Path, Stamp] = {}  # of files and of their folders
        self._imports: dict[Path, tuple[SourceFile, set[str]]] = {}
        self.analysis = Analysis(self._discover(root) if root else (), read=self._read)

    def lay_over(self, file: SourceFile) -> None:
        self._open.add(file.path)
        known = self.analysis.files.get(file.path)
        if known is None or known.text != file.text or type(file) is not SourceFile:
            self._update(file)

    def close(self, path: Path) -> None:
        self._open.discard(path)
        self._reload(path)

    def follow_disk(self) -> None:
        """Take in what other programs did, since not every editor tells."""
        moved = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        for path in moved:
            self._stamps[path] = _stamp(path)
            if path.is_dir() and (path == self.root or not is_tool_folder(path)):
                for file in self._discover(path):
                    if file.path not in self.analysis.files:
                        self.analysis.update(file)
            elif path not in self._open:
                self._reload(path)

    def context(self, path: Path) -> list[Path]:
        """The files to analyse for one: all, or in a large folder its nearest importers."""
        files = self.analysis.files
        if self.size(files) <= CONTEXT_LIMIT:
            return sorted(files)
        importers = defaultdict(list)
        for other in sorted(files):
            for name in self._imported_names(files[other]):
                importers[name].append(other)
        found, room = {path: None}, CONTEXT_LIMIT
        queue = [path]
        for module in queue:
            for other in importers.pop(_module_name(module), ()):
                if other not in found and len(files[other].text) <= room:
                    room -= len(files[other].text)
                    found[other] = None
                    queue.append(other)
        return queue

    def size(self, paths: Iterable[Path]) -> int:
        return sum(len(self.analysis.files[path].text) for path in paths)

    def findings(self, paths: Iterable[Path], settings: Settings) -> list[Finding]:
        """What the analysis of some files finds, in any file."""
        rules = chosen(all_rules().values(), settings)
        found, _ = find(self.analysis.facts, tuple(sorted(paths)), rules)
        return sorted(screen(checked(self.analysis, found), self.analysis.files).values(), key=key)

    def _imported_names(self, file: SourceFile) -> set[str]:
        """Every word of the file's import statements: a prefilter that needs no parse."""
        if self._imports.get(file.path, (None,))[0] is not file:
            words = _WORD.findall(" ".join(_IMPORT.findall(file.text)))
            self._imports[file.path] = file, set(words)
        return self._imports[file.path][1]

    def _discover(self, folder: Path) -> list[SourceFile]:
        """Read the files that are new under a folder."""
        excluded = exclusions(self.settings.exclude, self.settings.root)
        search = Search([folder], excluded, known=self._stamps)
        # An editor cannot apply edits to the cells of a notebook that is not open.
        new = {path for path in search.paths() if path.suffix == ".py"} - self._listed
        self._listed |= new
        self._stamps |= {path: _stamp(path) for path in search.folders}
        return list(filter(None, map(self._read, sorted(new))))

    def _read(self, path: Path) -> SourceFile | None:
        self._stamps[path] = _stamp(path)
        return read_if_possible(path)

    def _reload(self, path: Path) -> None:
        known = self.analysis.files.get(path)
        file = self._read(path) if path in self._listed else None
        if file is None:
            self.analysis.remove(path)
        elif known is None or file.text != known.text:
            self._update(file)

    def _update(self, file: SourceFile) -> None:
        """Replace a file. If it may define other names now, analyse its importers again."""
        analysis, known = self.analysis, self.analysis.files.get(file.path)
        was_broken = any(problem.path == file.path for problem in analysis.problems)
        analysis.update(file)
        if known and (was_broken or _OUTLINE.findall(known.text) != _OUTLINE.findall(file.text)):
            name, is_small = _module_name(file.path), self.size(analysis.files) <= CONTEXT_LIMIT
            for other in list(analysis.files.values()):
                if name in self._imported_names(other) or (is_small and "import *" in other.text):
                    analysis.update(other)


def _module_name(path: Path) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
