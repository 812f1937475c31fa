"""The editor's open texts, and the translation between its positions and ours.

We keep the texts ourselves, because pygls, unlike editors, ends lines at form feeds and U+2028.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from placefix.model.changes import Edit
from placefix.rewrite.piece import difference
from placefix.source.file import SourceFile, split_lines
from placefix.source.notebook import Notebook

_BOM = "\ufeff"


@dataclass
class Buffer:
    """A file or a notebook cell. One that is not open has no version."""

    uri: str
    text: str
    version: int | None = None
    language: str = "python"

    @property
    def bom(self) -> str:
        """The byte order mark, if the editor sent one. It counts in positions, but is no code."""
        return _BOM if self.text.startswith(_BOM) else ""

    @property
    def code(self) -> str:
        return self.text.removeprefix(_BOM)

    def apply(self, change: types.TextDocumentContentChangeEvent, codec: PositionCodec) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            lines = split_lines(self.text)
            start, end = (
                _offset(lines, at, codec) for at in (change.range.start, change.range.end)
            )
            self.text = self.text[:start] + change.text + self.text[end:]
        else:
            self.text = change.text


@dataclass
class Document:
    """What is analysed as one program. Cells count from 1; a plain file is the one cell None."""

    path: Path
    cells: dict[int | None, Buffer]

    def source(self) -> SourceFile:
        if None in self.cells:
            return SourceFile(self.path, self.cells[None].code)
        cells = map(self.cells.get, range(1, max(filter(None, self.cells), default=0) + 1))
        sources = [cell.code if cell and cell.language == "python" else None for cell in cells]
        return Notebook.from_cells(self.path, sources)


def position(lines: Sequence[str], line: int, column: int, codec: PositionCodec) -> types.Position:
    """Translate a line (from 1) and a column in characters."""
    head = lines[line - 1][:column] if line <= len(lines) else ""
    return types.Position(line - 1, codec.client_num_units(head))


def text_edits(old: str, new: str, codec: PositionCodec) -> list[types.TextEdit]:
    """Small edits, which leave the cursor and the marks on a changed line where they are."""
    file, lines = SourceFile(Path(), old), split_lines(old)

    def at(offset: int) -> types.Position:
        return position(lines, *file.position(offset), codec)

    return [
        types.TextEdit(types.Range(at(edit.start), at(edit.end)), edit.text)
        for edit in _edits(lines, split_lines(new))
    ]


def _edits(old: list[str], new: list[str]) -> Iterator[Edit]:
    starts = [0, *accumulate(map(len, old))]
    for tag, first, last, new_first, new_last in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            before, after = "".join(old[first:last]), "".join(new[new_first:new_last])
            for piece in difference(starts[first], before, after):
                yield Edit(piece.start, piece.end, piece.text)


def _offset(lines: Sequence[str], at: types.Position, codec: PositionCodec) -> int:
    line = lines[at.line].rstrip("\r\n") if at.line < len(lines) else ""
    widths = accumulate(map(codec.client_num_units, line))
    return sum(map(len, lines[: at.line])) + sum(width <= at.character for width in widths)
