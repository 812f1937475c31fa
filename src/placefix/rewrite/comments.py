"""Which comment lines belong to a piece of code, and so go when it is removed."""

from __future__ import annotations

import re

from placefix.rewrite.document import Document

# A section's heading, a cell marker and a directive hold for more than the next statement.
_REACHES_FURTHER = re.compile(r"[-=#*~]{3}|%%|\w:\s*(off|on|disable|enable|ignore)\b")


def first_line_about(document: Document, line: int) -> int:
    """The first of the comment lines right above `line`; `line` itself if they are not its own."""
    top, opening, file = line, document.indent(line) + "#", document.file
    while top > 1 and document.line(top - 1).startswith(opening):
        top -= 1
    start, end = document.line_start(top), document.line_start(line)
    is_other_cell = file.cell_position(start).cell != file.cell_position(end).cell
    is_general = top == 1 or _REACHES_FURTHER.search(file.text, start, end)
    return line if is_general or is_other_cell else top


def last_line_inside(document: Document, line: int, indent: str) -> int:
    """The last of the comment lines that follow `line` and are indented deeper than `indent`."""
    while is_comment(document, line + 1) and document.indent(line + 1) > indent:
        line += 1
    return line


def is_comment(document: Document, line: int) -> bool:
    return document.line(line).lstrip().startswith("#")
