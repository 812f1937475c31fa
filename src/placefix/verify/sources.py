"""Maps the places that a run reports to the files on disk."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path

from placefix.report.words import location
from placefix.simulate.protocol import Place
from placefix.simulate.stack import INSTALL_FOLDERS
from placefix.source.discover import real_path
from placefix.source.file import SourceFile, Span
from placefix.source.problem import FileProblem
from placefix.source.read import read_if_possible
from placefix.source.syntax import parse


class Sources:
    def __init__(self, known: Iterable[SourceFile] = ()) -> None:
        self._files: dict[Path, SourceFile | None] = {file.path: file for file in known}
        self._loops: dict[SourceFile, dict[int, ast.expr]] = {}

    def file(self, place: Place) -> SourceFile | None:
        path = real_path(Path(place.path))
        if path not in self._files:
            self._files[path] = read_if_possible(path)
        return self._files[path]

    def span(self, place: Place) -> Span:
        """The expression, or else its line. A file that is gone or shorter shows as blank."""
        file = self.file(place)
        if file is None or (place.end_line or place.line) > len(file.line_starts):
            return Span(SourceFile(Path(place.path), "\n" * place.line), *[place.line - 1] * 2)
        line = _line(file, place.line)
        if place.end_line is None or place.column is None or place.end_column is None:
            return line
        try:
            start = file.offset(place.line, place.column)
            span = Span(file, start, file.offset(place.end_line, place.end_column))
        except UnicodeDecodeError:
            return line
        # Python 3.11 attributes each turn of a loop to the whole statement.
        if span.text.startswith("for ") and (iterable := self._iterables(file).get(place.line)):
            return file.span(iterable)
        return span

    def name(self, place: Place) -> str:
        span = self.span(place)
        cell, line, _ = span.file.cell_position(span.start)
        return location(_installed_as(span.file.path) or span.file.path, cell, line)

    def _iterables(self, file: SourceFile) -> dict[int, ast.expr]:
        if file not in self._loops:
            try:
                nodes = list(ast.walk(parse(file)))
            except FileProblem:
                nodes = []
            self._loops[file] = {n.lineno: n.iter for n in nodes if isinstance(n, ast.For)}
        return self._loops[file]


def _line(file: SourceFile, number: int) -> Span:
    start = file.line_starts[number - 1]
    text = file.text[start : [*file.line_starts, len(file.text)][number]]
    return Span(file, start + len(text) - len(text.lstrip()), start + len(text.rstrip()))


def _installed_as(path: Path) -> Path | None:
    folders = (parent for parent in path.parents if parent.name in INSTALL_FOLDERS)
    return next((path.relative_to(folder) for folder in folders), None)


def package_of(path: str) -> str:
    """The importable name of the library that a file belongs to."""
    file = Path(path)
    if installed := _installed_as(file):
        return Path(installed.parts[0]).stem
    while (file.parent / "__init__.py").exists():
        file = file.parent
    return file.stem
