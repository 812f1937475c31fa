"""Removes entries from a dictionary display."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from placefix.model.changes import RemoveEntry
from placefix.rewrite import fragment
from placefix.rewrite.commas import NO_SPACE, CommaList
from placefix.rewrite.document import Document
from placefix.rewrite.fstrings import code_for
from placefix.rewrite.piece import Piece


class RemoveEntries(cst.CSTTransformer):
    def __init__(self, removed: Sequence[int]) -> None:
        super().__init__()
        self.removed = removed

    def leave_Dict(self, original_node: cst.Dict, updated_node: cst.Dict) -> cst.Dict:
        entries = CommaList.of(updated_node.lbrace.whitespace_after, list(updated_node.elements))
        entries.spaces[-1] = updated_node.rbrace.whitespace_before  # here the brace owns it
        for index in sorted(self.removed, reverse=True):
            entries.remove(index)
        closing, entries.spaces[-1] = entries.spaces[-1], NO_SPACE
        opening, elements = entries.build()
        return cst.Dict(elements, cst.LeftCurlyBrace(opening), cst.RightCurlyBrace(closing))


def remove_entries(document: Document, changes: Sequence[RemoveEntry]) -> list[Piece]:
    """Render all the removals from one dictionary."""
    file, node = document.file, changes[0].dictionary
    code_for(document, document.path(node), "")
    values = [file.span(value) for value in node.values]
    holes = sorted([*values, *map(file.span, filter(None, node.keys))], key=lambda s: s.start)
    transformer = RemoveEntries([values.index(file.span(change.value)) for change in changes])
    return fragment.transform(file.span(node), holes, transformer, ("(", ")"))
