"""How every report spells paths, places, counts and text that comes from a user's files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, Self

from placefix.source.file import Span, short_path

# Control characters, line separators, overrides of the writing direction, and the surrogates
# that stand for undecodable bytes in a file name.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Region(NamedTuple):
    """A span as its author sees it. Lines and columns count from 1; the end is exclusive."""

    path: Path
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, span: Span) -> Self:
        start, end = span.file.cell_position(span.start), span.file.cell_position(span.end)
        if end.cell != start.cell:
            end = start
        return cls(
            span.file.path, start.cell, start.line, start.column + 1, end.line, end.column + 1
        )

    def __str__(self) -> str:
        return f"{location(self.path, self.cell, self.line)}:{self.column}"


def printable(text: str) -> str:
    """Spell out whatever could steer a terminal or start a new line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def location(path: Path, cell: int | None = None, line: int | None = None) -> str:
    parts = (printable(str(short_path(path))), cell and f"cell {cell}", line)
    return ":".join(str(part) for part in parts if part)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
