"""Decides which paths to pass over: environments, `.gitignore` and the `exclude` setting."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_TOOL_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "node_modules"),
        *(".venv", ".tox", ".nox", ".eggs", "site-packages", "dist-packages", "__pypackages__"),
    }
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class Patterns:
    """Lines in the syntax of `.gitignore`, which speak of the paths under `base`."""

    def __init__(self, base: Path, lines: Iterable[str]) -> None:
        self._prefix = base.as_posix().rstrip("/") + "/"
        lines = list(lines)
        self._spec = _compile(lines) if lines else None

    @classmethod
    def read(cls, base: Path, name: str = ".gitignore") -> Self:
        try:
            return cls(base, os.fsdecode((base / name).read_bytes()).lstrip("\ufeff").splitlines())
        except OSError:
            return cls(base, ())

    def verdict(self, path: Path, *, is_folder: bool = False) -> bool | None:
        """Return True for an ignored path, False for one let back in by `!`, None for the rest."""
        name = path.as_posix()
        if self._spec is None or not name.startswith(self._prefix):
            return None
        return self._spec.check_file(name.removeprefix(self._prefix) + "/" * is_folder).include


def is_ignored(path: Path, gitignores: Sequence[Patterns], *, is_folder: bool) -> bool:
    """The innermost `.gitignore` that mentions a path decides."""
    verdicts = (patterns.verdict(path, is_folder=is_folder) for patterns in reversed(gitignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def gitignores_above(folder: Path) -> list[Patterns]:
    """What the repository around a named folder ignores, outermost first.

    Naming an ignored folder asks for its files, so the patterns that hide it are dropped.
    """
    lineage = [folder, *folder.parents]
    top = next((i for i, parent in enumerate(lineage) if _has(parent, ".git")), None)
    if top is None:
        return []
    found = [Patterns.read(lineage[top], ".git/info/exclude")]
    found += [Patterns.read(parent) for parent in reversed(lineage[1 : top + 1])]
    return [patterns for patterns in found if not patterns.verdict(folder, is_folder=True)]


def is_tool_folder(folder: Path) -> bool:
    return folder.name in _TOOL_FOLDERS or any(_has(folder, name) for name in _ENVIRONMENT_MARKERS)


def _has(folder: Path, name: str) -> bool:
    return os.path.lexists(folder / name)  # unlike `Path.exists`, never raises


def _compile(lines: list[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec  # slow to import, and many runs meet no pattern

    spec = GitIgnoreSpec([])
    for line in lines:
        with suppress(ValueError):  # git passes over a malformed pattern too
            spec += GitIgnoreSpec.from_lines([line])
    return spec
