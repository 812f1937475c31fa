"""Reads the cells out of a notebook's JSON, and writes changed lines back in place.

Dumping the JSON again would lose how Jupyter, Colab or Kaggle laid it out and escaped it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from placefix.source.problem import FileProblem

_FORMAT = 4  # minor versions only add to it; another major version may change any meaning
_DECODER = json.JSONDecoder()
_PUNCTUATION = re.compile(r"[\s,:]*")
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.")
_GAP = re.compile(r'"\s*,\s*"')  # between two strings of a list
_PIECE = re.compile(rf"{_ESCAPE.pattern}|{_GAP.pattern}|.", re.DOTALL)


def read_sources(path: Path, document: str) -> list[str | None]:
    """Return the source of every cell: None for one that is not Python."""
    try:
        notebook = json.loads(document)
    except json.JSONDecodeError as error:
        conflict = document.startswith("<<<<<<<", error.pos)
        reason = "it holds a merge conflict" if conflict else f"invalid JSON ({error.msg})"
        raise FileProblem(path, f"is not a notebook: {reason}", error.lineno) from None
    except (RecursionError, ValueError):
        raise FileProblem(path, "is not a notebook: its JSON is too deep or too large") from None
    if _lookup(notebook, "worksheets") is not None:
        raise FileProblem(path, "is in notebook format 3; open and save it in Jupyter to upgrade")
    if isinstance(major := _lookup(notebook, "nbformat"), int) and major > _FORMAT:
        raise FileProblem(path, f"is in notebook format {major}, and placefix reads {_FORMAT}")
    cells = _lookup(notebook, "cells")
    if not isinstance(cells, list):
        raise FileProblem(path, "is not a notebook: it has no list of cells")
    language = _lookup(notebook, "metadata", "kernelspec", "language")
    if not _is_python(language or _lookup(notebook, "metadata", "language_info", "name")):
        return []
    return [_source(path, number, cell) for number, cell in enumerate(cells, 1)]


def write_sources(document: str, sources: Mapping[int, str]) -> str:
    """Give new sources to the cells with these numbers, and keep every other character."""
    cells, escapes = _layout(document)
    pads_commas = '"cell_type": ' in document
    for number in sorted(sources, reverse=True):
        start, end = _members(document, cells[number - 1][0])["source"]
        literal = document[start:end]
        literal = _rewrite(literal, sources[number], _spellings(literal, escapes), pads_commas)
        document = document[:start] + literal + document[end:]
    return document


@lru_cache(maxsize=1)  # a report writes the same notebook once for each fix
def _layout(document: str) -> tuple[list[tuple[int, int]], list[str]]:
    """The start and end of each cell, and the escapes that the document uses."""
    cells_start = _members(document, document.index("{"))["cells"][0]
    return list(_values(document, cells_start)), sorted(set(_ESCAPE.findall(document)))


def _lookup(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _source(path: Path, number: int, cell: object) -> str | None:
    kind, source = _lookup(cell, "cell_type"), _lookup(cell, "source")
    if kind is None:
        raise FileProblem(path, "is not a notebook: the cell has no type", cell=number)
    if kind != "code" or not _is_python(_lookup(cell, "metadata", "vscode", "languageId")):
        return None
    lines = source if isinstance(source, list) else [source]
    if not all(isinstance(line, str) for line in lines):
        raise FileProblem(path, "is not a notebook: the source is not text", cell=number)
    return "".join(lines)


def _values(document: str, opening: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value in a list, or of each key and value in an object."""
    end = opening + 1
    while True:
        punctuation = _PUNCTUATION.match(document, end)
        assert punctuation is not None
        start = punctuation.end()
        if document[start] in "]}":
            return
        end = _DECODER.raw_decode(document, start)[1]
        yield start, end


def _members(document: str, opening: int) -> dict[str, tuple[int, int]]:
    spans = list(_values(document, opening))
    keys = (json.loads(document[start:end]) for start, end in spans[::2])
    return dict(zip(keys, spans[1::2], strict=True))


class _Line(NamedTuple):
    gap: str  # what closes the string before and opens this line's; empty inside one string
    spelling: str
    text: str


def _rewrite(literal: str, source: str, spellings: Mapping[str, str], pads_commas: bool) -> str:
    """Rewrite a JSON string, or a list of strings, so that it holds `source`."""
    first, last = literal.index('"') + 1, literal.rindex('"')
    opening, old = literal[:first], _lines(literal[first:last])
    gap = _usual_gap(opening, old, pads_commas)
    texts = re.split(r"(?<=\n)", source)
    new = [_Line(gap if text else "", _spell(text, spellings), text) for text in texts]
    matcher = SequenceMatcher(None, [line.text for line in old], texts, autojunk=False)
    for old_start, new_start, size in matcher.get_matching_blocks():
        new[new_start : new_start + size] = old[old_start : old_start + size]
        if size and old_start == 0:
            new[new_start] = old[0]._replace(gap=gap)
    body = "".join(line.gap + line.spelling for line in new).removeprefix(new[0].gap)
    return opening + body + literal[last:]


def _lines(body: str) -> list[_Line]:
    """Split what stands between the first and the last quotation mark of a source."""
    lines: list[_Line] = []
    gap, spelling, text = "", "", ""
    for piece in _PIECE.findall(body):
        if not piece.startswith('"'):
            spelling += piece
            text += json.loads(f'"{piece}"') if piece.startswith("\\") else piece
        elif spelling or not lines:
            spelling += piece
        else:
            gap += piece
        if text.endswith("\n"):
            lines.append(_Line(gap, spelling, text))
            gap, spelling, text = "", "", ""
    return [*lines, _Line(gap, spelling, text)]


def _usual_gap(opening: str, lines: list[_Line], pads_commas: bool) -> str:
    if len(lines) > 1 and lines[1].text:
        return lines[1].gap
    if not opening.startswith("["):
        return ""
    return '",' + (opening[1:-1] or " " * pads_commas) + '"'


def _spellings(literal: str, escapes: list[str]) -> dict[str, str]:
    """Learn how the notebook spells characters such as `<` and `é`; the cell itself decides."""
    plain = set(_ESCAPE.sub("", literal)) - set('"\n\r\t')
    seen = {json.loads(f'"{escape}"'): escape for escape in (*escapes, *_ESCAPE.findall(literal))}
    return {character: seen[character] for character in seen.keys() - plain}


def _spell(text: str, spellings: Mapping[str, str]) -> str:
    return "".join(
        spellings.get(character) or json.dumps(character, ensure_ascii=False)[1:-1]
        for character in text
    )
