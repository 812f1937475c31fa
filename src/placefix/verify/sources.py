"""Maps the positions that a run reports to their files."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path

from placefix.model.finding import Label
from placefix.report.words import location
from placefix.simulate.protocol import Position
from placefix.simulate.stack import INSTALL_FOLDERS
from placefix.source.discover import real_path
from placefix.source.file import SourceFile, Span
from placefix.source.problem import FileProblem
from placefix.source.read import read_source, source_from_bytes
from placefix.source.syntax import parse


class Sources:
    """`replaced` holds the content of the files that were not run as they are on disk."""

    def __init__(
        self, replaced: Mapping[Path, bytes | None] | None = None, known: Iterable[SourceFile] = ()
    ) -> None:
        self._replaced = replaced or {}
        self._files: dict[Path, SourceFile | None] = {file.path: file for file in known}
        self._loops: dict[SourceFile, dict[int, ast.expr]] = {}

    def file(self, position: Position) -> SourceFile | None:
        path = real_path(Path(position.path))
        if path not in self._files:
            self._files[path] = self.read(path)
        return self._files[path]

    def read(self, path: Path) -> SourceFile | None:
        content = self._replaced.get(path)
        try:
            return read_source(path) if content is None else source_from_bytes(path, content)
        except FileProblem:
            return None

    def label(self, position: Position, text: str = "") -> Label:
        return Label(self.span(position), text)

    def span(self, position: Position) -> Span:
        """The expression, or else its line. A file that is gone or shorter shows as blank."""
        file = self.file(position)
        if file is None or (position.end_line or position.line) > len(file.line_starts):
            return Span(
                SourceFile(Path(position.path), "\n" * position.line), *[position.line - 1] * 2
            )
        line = _line(file, position.line)
        if position.end_line is None or position.column is None or position.end_column is None:
            return line
        try:
            start = file.offset(position.line, position.column)
            span = Span(file, start, file.offset(position.end_line, position.end_column))
        except UnicodeDecodeError:
            return line
        # Python 3.11 attributes each turn of a loop to the whole statement.
        if span.text.startswith("for ") and (iterable := self._iterables(file).get(position.line)):
            return file.span(iterable)
        return span

    def name(self, position: Position) -> str:
        span = self.span(position)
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
