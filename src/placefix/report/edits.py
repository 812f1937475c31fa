"""The edits of one fix, placed in the files as they are stored, for other tools to apply."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from placefix.engine.apply import edits_of
from placefix.model.changes import Edit, apply_edits
from placefix.model.finding import Finding
from placefix.report.diff import difference
from placefix.report.words import Region
from placefix.source.file import SourceFile, Span
from placefix.source.notebook import Notebook
from placefix.source.problem import FileProblem


class Replacement(NamedTuple):
    region: Region
    text: str


def replacements(finding: Finding) -> list[Replacement]:
    """Return nothing for a finding whose fix is missing or cannot be made."""
    edits = (finding.fix and edits_of(finding.fix)) or {}
    try:
        return [found for file in edits for found in _in_file(file, edits[file])]
    except FileProblem:
        return []


def _in_file(file: SourceFile, edits: list[Edit]) -> Iterator[Replacement]:
    if isinstance(file, Notebook):
        fixed = file.with_text(apply_edits(file.text, edits)).encode().decode(file.encoding)
        edits = [difference(file.document, fixed)]
        file = SourceFile(file.path, file.document)
    for edit in edits:
        yield Replacement(Region.of(Span(file, edit.start, edit.end)), edit.text)
