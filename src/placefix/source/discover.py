"""Finds and reads the files that a run was asked to handle."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from placefix.source.file import SourceFile
from placefix.source.ignore import Patterns, gitignores_above, is_ignored, is_tool_folder
from placefix.source.problem import FileProblem
from placefix.source.read import read_source

SUFFIXES = (".py", ".ipynb")


class Discovery(NamedTuple):
    files: list[SourceFile]
    problems: list[FileProblem]


def discover(
    paths: Iterable[Path], exclude: Iterable[str] = (), root: Path | None = None
) -> Discovery:
    """Read the named files and those under the named folders, each once and by its real path.

    `exclude` holds `.gitignore` patterns relative to `root` (default: the working directory).
    Unlike `.gitignore` it also holds for named files, because editors and hooks name files.
    """
    search = Search([real_path(path) for path in paths], exclusions(exclude, root))
    files = []
    for path in sorted(set(search.paths())):
        try:
            files.append(read_source(path))
        except FileProblem as problem:
            search.problems.append(problem)
    return Discovery(files, search.problems)


def exclusions(exclude: Iterable[str], root: Path | None = None) -> Patterns:
    # To git, `./a.py` matches nothing, but whoever writes it means to protect that file.
    return Patterns(
        real_path(root or Path()), (re.sub(r"^(!?)\./", r"\1/", one) for one in exclude)
    )


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


class Search:
    """Lists files without reading them. Below what is named, it enters no folder in `known`."""

    def __init__(self, named: list[Path], excluded: Patterns, known: Container[Path] = ()) -> None:
        self.named, self.excluded, self.known = named, excluded, known
        self.folders: list[Path] = []
        self.problems: list[FileProblem] = []

    def paths(self) -> Iterator[Path]:
        for path in dict.fromkeys(self.named):
            if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises without permission)
                yield from self._walk(path)
            elif not self.excluded.verdict(path):
                yield path

    def _walk(self, top: Path) -> Iterator[Path]:
        pending = [(top, gitignores_above(top))]
        while pending:
            folder, outer = pending.pop()
            self.folders.append(folder)
            gitignores = [*outer, Patterns.read(folder)]
            for entry in self._entries(folder):
                is_folder = entry.is_dir(follow_symlinks=False)
                if not is_folder and not entry.name.lower().endswith(SUFFIXES):
                    continue
                path = folder / entry.name
                if self.excluded.verdict(path, is_folder=is_folder):
                    continue
                if is_ignored(path, gitignores, is_folder=is_folder):
                    continue
                if entry.is_symlink():
                    yield from self._follow(path)
                elif not is_folder:
                    yield path
                elif path not in self.known and not is_tool_folder(path):
                    pending.append((path, gitignores))

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                # These prefixes mark macOS's metadata and Emacs's locks.
                return [entry for entry in entries if not entry.name.startswith(("._", ".#"))]
        except OSError as error:
            self.problems.append(FileProblem.unreadable(folder, error))
            return []

    def _follow(self, link: Path) -> Iterator[Path]:
        """A link is followed only into what was named, so no edit lands anywhere else."""
        target = real_path(link)
        try:
            link.stat()
        except OSError:
            self.problems.append(FileProblem(link, "is a link that leads nowhere"))
            return
        inside = any(target.is_relative_to(path) for path in self.named)
        if inside and target.is_file() and not self.excluded.verdict(target):
            yield target
