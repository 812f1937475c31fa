"""A notebook as one Python program, with the map back to its cells."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from placefix.source.cell import Cell
from placefix.source.decode import decode, utf8_variant
from placefix.source.file import CellPosition, SourceFile, check_compiles, digest_of, split_lines
from placefix.source.notebook_json import read_sources, write_sources
from placefix.source.problem import FileProblem
from placefix.source.syntax import syntax_problems

# A statement and not just a comment, so that it ends every block and no insertion steps over it.
_BORDER = "pass  # __cell__"
_BORDER_LINE = re.compile(rf"^{_BORDER}\r?\n", re.MULTILINE)
_RESERVED = re.compile(r"__cell__|__magic_\d+__")
_BLANK_START = re.compile(r"(?:[ \t]*(?:\r\n|\r|\n))*")


class _Part(NamedTuple):
    start: int
    code: str
    cell: Cell


@dataclass(frozen=True, eq=False)
class Notebook(SourceFile):
    """`text` is the Python cells in order, with their magics masked."""

    cells: tuple[Cell, ...] = ()
    broken_cells: tuple[FileProblem, ...] = ()
    unread: str = ""  # the magics and the cells left out, which may still use any name
    document: str = ""  # the JSON as it was read

    @classmethod
    def from_bytes(cls, path: Path, data: bytes) -> Self:
        encoding = utf8_variant(data)
        document = decode(path, data, encoding)
        notebook = cls.from_cells(path, read_sources(path, document))
        return replace(notebook, encoding=encoding, digest=digest_of(data), document=document)

    @classmethod
    def from_cells(cls, path: Path, sources: Sequence[str | None]) -> Self:
        """Build a notebook from the source of each cell: None for one that is not Python."""
        cells, broken = [], []
        for number, source in enumerate(sources, 1):
            if source and (cell := Cell.mask(number, source)):
                try:
                    _check(path, cell)
                except FileProblem as problem:
                    line = problem.line and problem.line + _header_lines(cell)
                    broken.append(FileProblem(path, problem.cause, line, number))
                else:
                    cells.append(cell)
        text = f"{_BORDER}\n".join(f"{cell.code}\n" for cell in cells)
        magics = {cell.number: "\n".join(cell.magics) for cell in cells}
        unread = "\n".join(magics.get(n, source or "") for n, source in enumerate(sources, 1))
        return cls(path, text, cells=tuple(cells), broken_cells=tuple(broken), unread=unread)

    @property
    def skipped(self) -> tuple[FileProblem, ...]:
        return self.broken_cells

    def compile(self) -> None:
        _compile_as_ipython(self.parse())

    def cell_sources(self) -> Mapping[int | None, str]:
        return self._sources

    def cell_position(self, offset: int) -> CellPosition:
        if not self.cells:
            return super().cell_position(offset)
        index = bisect_right(self._parts, offset, key=lambda part: part.start) - 1
        start, code, cell = self._parts[max(index, 0)]
        offset = min(max(offset - start, 0), len(code))
        before = split_lines(code[:offset])
        shift = cell.shift(split_lines(code)[len(before) - 1])
        return CellPosition(cell.number, _header_lines(cell) + len(before), len(before[-1]) + shift)

    def encode(self) -> bytes:
        changed = {}
        for _, code, cell in self._parts:
            if code != cell.code:
                if not cell.keeps_meaning(code):
                    raise FileProblem(self.path, "the fix would break a magic", cell=cell.number)
                changed[cell.number] = cell.restore(code)
        if not self.document:  # its cells came from an editor
            return b""
        return write_sources(self.document, changed).encode(self.encoding)

    @cached_property
    def _sources(self) -> dict[int | None, str]:
        return {cell.number: cell.restore(code) for _, code, cell in self._parts}

    @cached_property
    def _parts(self) -> list[_Part]:
        """Cut `text`, which may have been edited, into its cells."""
        if not self.cells:
            return []
        borders = list(_BORDER_LINE.finditer(self.text))
        if len(borders) != len(self.cells) - 1:
            raise FileProblem(self.path, "the fix would reach across two cells")
        starts = [0, *(border.end() for border in borders)]
        ends = [*(border.start() for border in borders), len(self.text)]
        return [
            _trimmed(_Part(start, self.text[start:end].removesuffix("\n"), cell))
            for start, end, cell in zip(starts, ends, self.cells, strict=True)
        ]


def _check(path: Path, cell: Cell) -> None:
    if reserved := _RESERVED.search(cell.source):
        raise FileProblem(path, f"holds {reserved[0]}, a name that placefix uses for itself")
    file = SourceFile(path, cell.code)
    with syntax_problems(file):
        _compile_as_ipython(file.parse())


def _compile_as_ipython(tree: ast.Module) -> None:
    """One statement at a time, so that `global x` may follow a use of `x` at the top level."""
    for statement in tree.body:
        check_compiles(ast.Module([statement], []))


def _header_lines(cell: Cell) -> int:
    return len(split_lines(cell.header)) - 1


def _trimmed(part: _Part) -> _Part:
    """Drop the blank lines that an insertion brought to the edge of a cell."""
    start, code, cell = part
    if code == cell.code:
        return part
    surplus = max(_blank_start(code) - _blank_start(cell.code), 0)
    ending = cell.code[len(cell.code.rstrip()) :]
    return _Part(start + surplus, code[surplus:].rstrip() + ending, cell)


def _blank_start(code: str) -> int:
    blank = _BLANK_START.match(code)
    return blank.end() if blank else 0
