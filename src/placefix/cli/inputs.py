"""Turns the arguments of a command into settings and files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from platformdirs import user_cache_path

from placefix.cli.terminal import fail
from placefix.engine.outcome import Outcome
from placefix.engine.settings import SettingsError, known_rules, load_settings, unknown_name
from placefix.engine.store import Store
from placefix.model.settings import Settings
from placefix.rules import all_rules
from placefix.source.discover import discover, exclusions, real_path
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.source.read import source_from_bytes

_STDIN = Path("-")


@dataclass(frozen=True)
class Inputs:
    paths: list[Path]  # as named, but absolute
    settings: Settings
    files: list[SourceFile]
    problems: list[FileProblem]
    stdin: bytes | None = None

    @property
    def folder(self) -> Path:
        return _common_folder(self.paths)

    def store(self) -> Store | None:
        """The user's cache folder, unless the code is no file's."""
        folder = os.environ.get("PLACEFIX_CACHE_DIR") or user_cache_path("placefix", False)
        return Store(Path(folder)) if self.stdin is None else None

    def count_analysed(self, outcome: Outcome) -> int:
        failed = {problem.path for problem in outcome.problems if problem.cell is None}
        return sum(file.path not in failed for file in self.files)

    def add_problems(self, outcome: Outcome) -> Outcome:
        """Put what could not be read together with what could not be analysed or fixed."""
        problems = sorted([*self.problems, *outcome.problems], key=lambda problem: problem.path)
        return replace(outcome, problems=tuple(problems))


def read_inputs(
    paths: list[Path] | None,
    *,
    select: list[str] | None = None,
    ignore: list[str] | None = None,
    exclude: list[str] | None = None,
    unsafe_fixes: bool | None = None,
    stdin_filename: Path | None = None,
    is_port: bool = False,
) -> Inputs:
    paths = paths or [_STDIN if stdin_filename else Path()]
    from_stdin = _STDIN in paths
    if (from_stdin or stdin_filename) and paths != [_STDIN]:
        fail("standard input (-, --stdin-filename) cannot be combined with other paths")
    try:
        Path.cwd()
    except OSError:
        fail("the working directory no longer exists")
    if from_stdin:
        paths = [stdin_filename or Path("stdin.py")]
    paths = [real_path(path) for path in paths]
    settings = _settings(_common_folder(paths), select, ignore, exclude, unsafe_fixes)
    if settings.select and not is_port and all_rules().keys().isdisjoint(settings.select):
        fail(f"only `placefix migrate` uses the selected rules: {', '.join(settings.select)}")
    if from_stdin:
        return _read_stdin(paths[0], settings)
    return Inputs(paths, settings, *discover(paths, settings.exclude, settings.root))


def _common_folder(paths: list[Path]) -> Path:
    try:
        common = os.path.commonpath(paths)
    except ValueError:
        fail("the paths lie on different drives; run placefix once for each")
    return Path(common) if os.path.isdir(common) else Path(common).parent  # noqa: PTH112


def _settings(
    folder: Path,
    select: list[str] | None,
    ignore: list[str] | None,
    exclude: list[str] | None,
    unsafe_fixes: bool | None,
) -> Settings:
    try:
        stored = load_settings(folder)
    except SettingsError as error:
        fail(str(error))
    selected = _rule_names(select) if select else None
    if selected == ():  # an empty shell variable must not pass every check
        fail("--select names no rule")
    settings = stored.overridden(selected, _rule_names(ignore or ()), unsafe_fixes)
    root = stored.root or (Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)
    patterns = (pattern for given in exclude or () for pattern in _patterns(given, root))
    return replace(settings, exclude=(*stored.exclude, *patterns), root=root)


def _patterns(given: str, root: Path) -> Iterator[str]:
    """A pattern, and what it names if it is also a path from the working directory."""
    yield given
    path = real_path(Path(given))
    if given and os.path.lexists(given) and root in path.parents:
        yield "/" + re.sub(r"[][*?\\]", r"\\\g<0>", path.relative_to(root).as_posix())


def _rule_names(values: Iterable[str]) -> tuple[str, ...]:
    names = tuple(name for value in values for name in value.replace(",", " ").split())
    for name in names:
        if name not in known_rules():
            fail(unknown_name("rule", name, known_rules()))
    return names


def _read_stdin(path: Path, settings: Settings) -> Inputs:
    data = sys.stdin.buffer.read() if sys.stdin else b""
    if exclusions(settings.exclude, settings.root).verdict(path):
        return Inputs([path], settings, [], [], data)
    try:
        file = source_from_bytes(path, data)
    except FileProblem as problem:
        return Inputs([path], settings, [], [problem], data)
    return Inputs([path], settings, [file], [], data)
