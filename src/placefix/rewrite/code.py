"""Fits the code of a change to the file that it goes into."""

from __future__ import annotations

import ast
import io
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import suppress

from placefix.rewrite.document import Document, suites
from placefix.source.file import LINE_END

_DEFINITIONS = ("def ", "async def ", "class ", "@")


def adapt(document: Document, code: str, indent: str) -> str:
    """Give `code` the file's line ends, and its lines after the first the file's indentation."""
    first, *others = LINE_END.split(code)
    if not others:
        return code
    literal = lines_inside_strings(code)
    lines = [first]
    for number, line in enumerate(others, start=2):
        if line and number not in literal:
            levels = (len(line) - len(line.lstrip(" "))) // 4
            line = indent + document.indent_unit * levels + line[4 * levels :]
        lines.append(line)
    return document.newline.join(lines)


def is_definition(code: str) -> bool:
    return code.startswith(_DEFINITIONS)


def parse_statements(code: str) -> list[ast.stmt] | None:
    with suppress(SyntaxError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code).body
    return None


def is_simple(code: str) -> bool:
    """Whether `code` can share a line with other statements."""
    statements = parse_statements(code)
    if not statements or LINE_END.search(code) or comments(code):
        return False
    return not suites(statements[0])


def comments(code: str) -> list[str]:
    """The comments in a stretch of code that neither starts nor ends inside a string."""
    if "#" not in code:
        return []
    return [token.string for token in _tokens(code) if token.type == tokenize.COMMENT]


def lines_inside_strings(code: str) -> set[int]:
    """The lines whose indentation is part of a value. That of a docstring is not."""
    lines: set[int] = set()
    header_ended = False
    for token in _tokens(code):
        if not (header_ended and token.line.lstrip().startswith('"""')):
            lines.update(range(token.start[0] + 1, token.end[0] + 1))
        if token.string.strip():
            header_ended = token.string == ":"
    return lines


def _tokens(code: str) -> Iterator[tokenize.TokenInfo]:
    # Inside brackets the tokenizer does not mind indentation; `code` may close a few of them.
    lines = io.StringIO("(" * 20 + code, newline=None)
    with suppress(tokenize.TokenError):
        yield from tokenize.generate_tokens(lines.readline)
