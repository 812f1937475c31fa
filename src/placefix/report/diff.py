"""A change as a diff for people to read: coloured, and by cell for a notebook."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from placefix.engine.outcome import FileChange
from placefix.report.hunks import hunks
from placefix.report.words import location, printable
from placefix.rewrite.piece import difference
from placefix.source.file import LINE_END

_STYLES = {"@": "cyan", "-": "red", "+": "green", " ": ""}


def readable_diff(change: FileChange) -> Text:
    lines: list[Text] = []
    old_sources = change.before.cell_sources()
    for cell, source in change.after.cell_sources().items():
        if source != old_sources[cell]:
            name = location(change.after.path, cell)
            lines += (Text.assemble((f"{sign} {name}", "bold")) for sign in ("---", "+++"))
            lines += _coloured(old_sources[cell], source)
    return Text("\n").join([*lines, Text()])


def _coloured(old: str, new: str) -> Iterator[Text]:
    lines = [printable(line) for line in hunks(_lines(old), _lines(new))]
    for index, line in enumerate(lines):
        text = Text.assemble((line, _STYLES[line[0]]))
        if "".join(near[0] for near in lines[index - 2 : index + 1]) in (" -+", "@-+"):
            _stress_difference(text, lines[index - 1])
        yield text


def _lines(source: str) -> list[str]:
    lines = LINE_END.split(source)
    return lines if lines[-1] else lines[:-1]


def _stress_difference(added: Text, removed: str) -> None:
    """Most fixes add a few characters to one line; make those stand out."""
    for piece in difference(1, removed[1:], added.plain[1:]):
        added.stylize("bold", piece.start, piece.start + len(piece.text))
