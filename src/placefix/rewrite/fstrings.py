"""What may be written inside the braces of an f-string, on every Python since 3.11."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from placefix.rewrite.code import parse_statements
from placefix.rewrite.document import Document
from placefix.rewrite.piece import Refusal

_QUOTES = "\"'"
_PRINTS_ITS_SOURCE = re.compile(r"[\s)]*=\s*[}!:]")
_FORBIDDEN = re.compile(r"[\\#\r\n]|^\{|\blambda\b")


def code_for(document: Document, path: Sequence[ast.AST], code: str) -> str:
    """Return `code` as it can stand at the end of `path`, or refuse."""
    strings = [node for node in path[:-1] if isinstance(node, ast.JoinedStr)]
    if not strings:
        return code
    file = document.file
    for field in path:
        if isinstance(field, ast.FormattedValue):
            span = file.span(field.value)
            if _dump(f"({span.text})") != ast.dump(ast.Expr(field.value)):
                raise Refusal("its position inside the f-string is uncertain")
            if _PRINTS_ITS_SOURCE.match(file.text, span.end):
                raise Refusal('it is inside an f"{...=}", which prints its own source')

    # The parts of an implicitly joined string may differ in their quotes.
    openings = re.findall(r"""\b(?i:f|rf|fr)(["'])""", "".join(map(file.code, strings[:1])))
    used = [quote for quote in _QUOTES if quote in code]
    free = [quote for quote in _QUOTES if quote not in openings]
    if _FORBIDDEN.search(code) or len(used) > len(free) or len(used) == len(_QUOTES):
        raise Refusal("the new code cannot be written inside the f-string")
    return code.replace(used[0], free[0]) if used else code


def _dump(code: str) -> str | None:
    statements = parse_statements(code)
    return ast.dump(statements[0]) if statements else None
