"""What to run: a command, and the version of the project that it runs in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from placefix.engine.outcome import FileChange
from placefix.source.discover import real_path

PROJECT_MARKERS = (".git", "pyproject.toml", "setup.py")


class CannotRun(Exception):
    """No run took place; the message says why."""


@dataclass(frozen=True)
class Program:
    python: Path
    target: str  # a path, or the name of a module
    arguments: Sequence[str] = ()
    is_module: bool = False
    steps: int | None = None

    @property
    def script(self) -> Path | None:
        return None if self.is_module else real_path(Path(self.target))

    @property
    def projects(self) -> list[Path]:
        """The folders that hold the user's own code."""
        here = Path.cwd()
        folder = self.script.parent if self.script else here
        marked = (
            parent
            for parent in (folder, *folder.parents)
            if any((parent / marker).exists() for marker in PROJECT_MARKERS)
        )
        return [here, next(marked, folder)]


class Graft(NamedTuple):
    """The folder `source` stands where `target` is."""

    target: Path
    source: Path


@dataclass(frozen=True)
class Version:
    """How the project differs from the one on disk. A file whose content is None is absent."""

    files: Mapping[Path, bytes | None] = field(default_factory=dict)
    graft: Graft | None = None
    known_as: Mapping[Path, Path] = field(default_factory=dict)  # what a report calls a file

    @classmethod
    def edited(cls, changes: Iterable[FileChange]) -> Self:
        return cls({change.path: change.after.encode() for change in changes})


ON_DISK = Version()
