"""One file's Python text, with the mapping between `ast` positions and offsets."""

from __future__ import annotations

import ast
import hashlib
import re
import sys
import warnings
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from placefix.source.problem import FileProblem

# Python ends lines only here; `str.splitlines` also splits at form feeds and U+2028.
LINE_END = re.compile(r"\r\n|\r|\n")

# Compiling takes a hundred times a text's size in memory, so a long one is cut before definitions.
_PIECE = re.compile(r".{200000}.*?\n\n(?=def |class )|.+", re.DOTALL)

if sys.version_info >= (3, 12):
    Located = ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias | ast.type_param
else:
    Located = ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias


class CellPosition(NamedTuple):
    """A position as the author sees it: in a notebook, lines count within the cell."""

    cell: int | None  # from 1, counting every cell of a notebook
    line: int  # from 1
    column: int  # in characters, from 0


class Splice(NamedTuple):
    """`text[start:end]` was replaced by `size` characters."""

    start: int
    end: int
    size: int


def split_lines(text: str) -> list[str]:
    """Split where Python does, keeping the line ends. The last item has none and may be empty."""
    return re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)


def check_compiles(code: str | ast.Module) -> None:
    with warnings.catch_warnings(action="ignore"):
        compile(code, "<code>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def short_path(path: Path) -> Path:
    """Shorten a path that lies under the working directory."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True, eq=False)
class SourceFile:
    """The text that is analysed and edited. Line ends are kept as they were read."""

    path: Path
    text: str
    encoding: str = "utf-8"
    digest: str | None = None  # of the bytes as they were read; None for text from elsewhere
    history: tuple[tuple[Splice, ...], ...] = ()  # the splices of each round of fixes, in order

    def parse(self) -> ast.Module:
        """Build a new tree. It is not cached, so that the caller decides how long it lives."""
        # The parser leaves a UTF-8 copy of a text that is not ASCII on the string, for its life.
        copy = self.text[:1] + self.text[1:]
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(copy, str(self.path))

    def compile(self) -> None:
        """Raise what `parse` lets pass, such as a repeated keyword or a stray `return`."""
        try:
            for piece in _PIECE.findall(self.text):
                check_compiles(piece)
        except SyntaxError:  # a piece may end in a string, or with a decorator
            check_compiles(self.text)

    def with_text(self, text: str) -> Self:
        return replace(self, text=text, history=())

    def original_offset(self, offset: int) -> int | None:
        """Where a character stood before any fix; None if a fix wrote it."""
        for splices in reversed(self.history):
            for start, end, size in splices:
                if offset < start:
                    break
                if offset < start + size:
                    return None
                offset += end - start - size
        return offset

    def is_edited(self, node: Located) -> bool:
        """Whether a fix has changed the length of this code, or written its start."""
        span = self.span(node)
        first, last = self.original_offset(span.start), self.original_offset(span.end - 1)
        return first is None or last is None or last - first != span.end - 1 - span.start

    def encode(self) -> bytes:
        """Return the bytes to write back."""
        try:
            return self.text.encode(self.encoding)
        except UnicodeEncodeError as error:
            cause = f"{self.text[error.start]!r} cannot be written in {self.encoding}"
            raise self.problem(cause, self.position(error.start)[0]) from None

    def cell_sources(self) -> Mapping[int | None, str]:
        """Return the code as its author sees it, by cell. A plain file is the one cell None."""
        return {None: self.text}

    def cell_position(self, offset: int) -> CellPosition:
        """Say where an offset of `text` lies in `cell_sources()`."""
        return CellPosition(None, *self.position(offset))

    def problem(self, cause: str, line: int | None = None) -> FileProblem:
        """Make the error for something wrong at a line of `text`."""
        if line is None:
            return FileProblem(self.path, cause)
        start = self.cell_position(self.line_starts[min(max(line, 1), len(self.line_starts)) - 1])
        return FileProblem(self.path, cause, start.line, start.cell)

    @property
    def skipped(self) -> tuple[FileProblem, ...]:
        """The parts that were left out of `text` because they are broken."""
        return ()

    @cached_property
    def line_starts(self) -> Sequence[int]:
        """In an array, since they outlive the tree and a list takes nine times the memory."""
        return array("I", [0, *(match.end() for match in LINE_END.finditer(self.text))])

    @cached_property
    def line_count(self) -> int:
        return self.text.count("\n")

    @cached_property
    def quote(self) -> str:
        """The quotation mark that the author prefers."""
        doubles = self.text.count('"') - 3 * self.text.count('"""')
        return "'" if self.text.count("'") - 3 * self.text.count("'''") > doubles else '"'

    def offset(self, line: int, utf8_column: int) -> int:
        """Turn an `ast` position into an index into `text`."""
        start = self.line_starts[line - 1]
        head = self.text[start : start + utf8_column]
        return start + len(head if head.isascii() else head.encode()[:utf8_column].decode())

    def position(self, offset: int) -> tuple[int, int]:
        """Return the line (from 1) and the column (in characters, from 0) of an offset."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1]

    def span(self, node: Located) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self.offset(node.lineno, node.col_offset)
        return Span(self, start, self.offset(node.end_lineno, node.end_col_offset))

    def code(self, node: Located) -> str:
        return self.span(node).text


@dataclass(frozen=True)
class Span:
    """A stretch of a file's text."""

    file: SourceFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.file.position(self.start)[0]
