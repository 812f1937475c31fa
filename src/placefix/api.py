"""The public API: plain data in and out, with none of the trees that the stages share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from placefix.engine import run
from placefix.engine.outcome import Outcome
from placefix.engine.settings import SettingsError as SettingsError
from placefix.engine.settings import load_settings, misspelt_ignores
from placefix.engine.write import write as write_outcome
from placefix.model import finding as internal
from placefix.model.settings import DEFAULTS, Settings
from placefix.report.words import Region
from placefix.source.discover import discover, real_path
from placefix.source.file import SourceFile
from placefix.source.notebook import Notebook
from placefix.source.problem import FileProblem
from placefix.source.read import source_from_text

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """Lines and columns count from 1, in characters, within the cell of a notebook."""

    path: Path
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int  # exclusive
    label: str


@dataclass(frozen=True)
class Finding:
    rule: str
    message: str
    help: str
    safety: Literal["safe", "unsafe", "manual"]
    location: Location
    related: Location | None
    note: str  # why a fix was withheld, or empty


@dataclass(frozen=True)
class Problem:
    """A file or a cell that could not be read, analysed or written."""

    path: Path
    cell: int | None
    line: int | None
    cause: str


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...]  # what is left
    fixed: tuple[Finding, ...]
    changed: Mapping[Path, str]  # the new content of each file that has one
    problems: tuple[Problem, ...]
    source: str | None = None  # from `fix_source`: the code, changed or not
    warnings: tuple[Problem, ...] = ()  # unknown rules in ignore comments


def check_source(
    source: str,
    filename: StrPath = "<source>",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
) -> Result:
    """Check code. `filename` says where to look for imported modules, and marks a notebook."""
    settings = _overridden(DEFAULTS, select, ignore)
    return _result(*_run_on_text(run.check, source, filename, settings))


def fix_source(
    source: str,
    filename: StrPath = "<source>",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    unsafe_fixes: bool = False,
) -> Result:
    """Repair Python code; the new code is the result's `source`."""
    settings = _overridden(DEFAULTS, select, ignore, unsafe_fixes)
    outcome, files = _run_on_text(run.fix, source, filename, settings)
    fixed = outcome.changes[0].after.encode().decode() if outcome.changes else source
    return replace(_result(outcome, files), source=fixed)


def check_paths(
    *paths: StrPath, select: Iterable[str] | None = None, ignore: Iterable[str] = ()
) -> Result:
    """Check files and folders, as `placefix check` does."""
    named, stored = _named(paths)
    files, problems = discover(named, stored.exclude, stored.root)
    return _result(run.check(files, _overridden(stored, select, ignore)), files, problems)


def fix_paths(
    *paths: StrPath,
    write: bool = False,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    unsafe_fixes: bool | None = None,
) -> Result:
    """Repair files and folders, as `placefix fix` does. Only with `write` does any file change."""
    named, stored = _named(paths)
    files, problems = discover(named, stored.exclude, stored.root)
    outcome = run.fix(files, _overridden(stored, select, ignore, unsafe_fixes))
    return _result(outcome, files, [*problems, *(write_outcome(outcome).problems if write else ())])


def _run_on_text(
    job: Callable[[list[SourceFile], Settings], Outcome],
    source: str,
    filename: StrPath,
    settings: Settings,
) -> tuple[Outcome, list[SourceFile]]:
    if not isinstance(source, str):
        raise TypeError(f"source must be a str, not {type(source).__name__}")
    try:
        file = source_from_text(real_path(Path(filename)), source)
    except FileProblem as problem:
        return Outcome(problems=(problem,)), []
    return job([file], settings), [file]


def _named(paths: Iterable[StrPath]) -> tuple[list[Path], Settings]:
    named = [real_path(Path(path)) for path in paths] or [Path.cwd()]
    return named, load_settings(Path(os.path.commonpath(named)))


def _overridden(
    stored: Settings,
    select: Iterable[str] | None,
    ignore: Iterable[str],
    unsafe_fixes: bool | None = None,
) -> Settings:
    if isinstance(select, str) or isinstance(ignore, str):
        raise TypeError("select and ignore take a list of rule names, not a string")
    return stored.overridden(None if select is None else tuple(select), tuple(ignore), unsafe_fixes)


def _result(
    outcome: Outcome, files: Iterable[SourceFile], problems: Iterable[FileProblem] = ()
) -> Result:
    edited = {change.path: change.after for change in outcome.changes}
    warnings = misspelt_ignores(edited.get(file.path, file) for file in files)
    return Result(
        findings=tuple(map(_finding, outcome.findings)),
        fixed=tuple(map(_finding, outcome.fixed)),
        changed={change.path: _content(change.after) for change in outcome.changes},
        problems=tuple(map(_problem, (*problems, *outcome.problems))),
        warnings=tuple(map(_problem, warnings)),
    )


def _problem(problem: FileProblem) -> Problem:
    return Problem(problem.path, problem.cell, problem.line, problem.cause)


def _content(file: SourceFile) -> str:
    return file.encode().decode(file.encoding) if isinstance(file, Notebook) else file.text


def _finding(finding: internal.Finding) -> Finding:
    return Finding(
        rule=finding.rule,
        message=finding.message,
        help=finding.help,
        safety=finding.safety.value,
        location=_location(finding.at),
        related=_location(finding.related) if finding.related else None,
        note=finding.note,
    )


def _location(label: internal.Label) -> Location:
    return Location(*Region.of(label.span), label.text)
