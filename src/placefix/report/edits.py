"""The edits of one fix, placed in the files as they are stored, for other tools to apply."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from placefix.engine.apply import edited
from placefix.engine.preview import previews
from placefix.model.changes import Edit
from placefix.model.finding import Finding
from placefix.report.words import Region
from placefix.rewrite.piece import assemble, difference
from placefix.source.file import SourceFile, Span
from placefix.source.notebook import Notebook


class Replacement(NamedTuple):
    region: Region
    text: str


def with_replacements(findings: Sequence[Finding]) -> Iterator[tuple[Finding, list[Replacement]]]:
    """Trying a fix may show that it cannot be made, which the returned finding then says."""
    for finding, edits in previews(findings):
        yield finding, [found for file in edits for found in _in_file(file, edits[file])]


def _in_file(file: SourceFile, edits: list[Edit]) -> Iterator[Replacement]:
    if isinstance(file, Notebook):
        fixed = edited(file, edits).encode().decode(file.encoding)
        edits = assemble(difference(0, file.document, fixed))
        file = SourceFile(file.path, file.document)
    for edit in edits:
        yield Replacement(Region.of(Span(file, edit.start, edit.end)), edit.text)
