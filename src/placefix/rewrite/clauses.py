"""Removes parts of compound statements: a decorator, a clause, or a dead branch."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from placefix.model.changes import Change, KeepBranch
from placefix.rewrite.code import comments, lines_inside_strings
from placefix.rewrite.comments import first_line_about, last_line_inside
from placefix.rewrite.document import Document
from placefix.rewrite.piece import Piece, Refusal

_FILLER = r"(?:[\s;,)\\]|#[^\r\n]*[\r\n])*"
_UP_TO_COLON = re.compile(_FILLER + r"(?:else[\s\\]*)?:")
_UP_TO_CLAUSE = re.compile(_FILLER)
_CLOSING_BRACKETS = re.compile(rf"(?:{_FILLER}\))?")
_ELIF = re.compile(r"elif\b")


def is_elif(document: Document, statement: ast.stmt) -> bool:
    return bool(_ELIF.match(document.file.text, document.start(statement)))


def remove_decorator(document: Document, decorator: ast.expr) -> Piece:
    span = document.file.span(decorator)
    first = document.line_of(document.file.text.rindex("@", 0, span.start))
    last = document.line_of(_skip(_CLOSING_BRACKETS, document, span.end))
    return _remove_lines(document, first, last, document.indent(first))


def keep_branch(
    document: Document, change: KeepBranch, others: Sequence[Change]
) -> Iterator[Piece]:
    file, statement = document.file, change.statement
    whole, indent = file.span(statement), document.indent(statement.lineno)
    for node in (node for other in others if other is not change for node in other.nodes):
        if isinstance(node, ast.stmt) and whole.start < file.span(node).start < whole.end:
            raise Refusal("it edits statements that it also moves")
    body_end, last = file.span(statement.body[-1]).end, document.line_of(whole.end)
    chained = is_elif(document, statement)

    def remove(first: int, last: int) -> Piece:
        if not change.with_comments:
            return _remove_lines(document, first, last, indent)
        if first != statement.lineno or chained:
            first = first_line_about(document, first)
        end = document.line_start(last_line_inside(document, last, indent) + 1)
        return Piece(document.line_start(first), end, "")

    if change.branch == "body":
        colon = _skip(_UP_TO_COLON, document, file.span(statement.test).end)
        if not chained:
            yield from _lift(document, statement.lineno, colon, statement.body, indent)
        else:
            kept = (
                comment + document.newline + indent
                for comment in comments(file.text[whole.start : colon])
            )
            yield Piece(whole.start, colon, "".join(kept) + "else:")
        if statement.orelse:
            first = document.line_of(_skip(_UP_TO_CLAUSE, document, body_end))
            yield remove(first, last)
    elif not statement.orelse:
        yield remove(statement.lineno, last)
    elif chained or is_elif(document, statement.orelse[0]):
        clause = _skip(_UP_TO_CLAUSE, document, body_end)
        yield remove(statement.lineno, _line_above(document, clause, change.with_comments))
        yield Piece(clause, clause + len("" if chained else "el"), "")
    else:
        clause = _skip(_UP_TO_CLAUSE, document, body_end)
        yield remove(statement.lineno, _line_above(document, clause, change.with_comments))
        colon = _skip(_UP_TO_COLON, document, body_end)
        yield from _lift(document, document.line_of(clause), colon, statement.orelse, indent)


def remove_clause(document: Document, statement: ast.If | ast.With) -> Iterator[Piece]:
    file = document.file
    if isinstance(statement, ast.With):
        colon = _skip(_UP_TO_COLON, document, file.span(statement.items[-1].context_expr).end)
        indent = document.indent(statement.lineno)
        yield from _lift(document, statement.lineno, colon, statement.body, indent)
        return
    clause = document.line_of(_skip(_UP_TO_CLAUSE, document, file.span(statement.body[-1]).end))
    if isinstance(statement.orelse[0], ast.Pass):
        first, last = first_line_about(document, clause), statement.orelse[0].lineno
    elif statement.orelse[0].lineno > clause:
        first, last = first_line_about(document, statement.body[0].lineno), clause
    else:
        raise Refusal("its `else` shares a line with the code that stays")
    yield Piece(document.line_start(first), document.line_start(last + 1), "")


def _line_above(document: Document, clause: int, skips_comments: bool) -> int:
    line = document.line_of(clause)
    return (first_line_about(document, line) if skips_comments else line) - 1


def _lift(
    document: Document, first: int, colon: int, branch: Sequence[ast.stmt], indent: str
) -> Iterator[Piece]:
    """Remove all from line `first` to a colon, and bring the branch after it to `indent`."""
    text, start = document.file.text, document.start(branch[0])
    if not document.starts_line(start):
        top = document.line_start(first)
        yield Piece(top, start, _comment_lines(document, text[top:start], indent) + indent)
        return
    header = document.line_of(colon)
    yield _remove_lines(document, first, header, indent)
    inner, last = document.indent(document.line_of(start)), branch[-1].end_lineno or header
    while document.line(last + 1).startswith(inner + "#"):
        last += 1
    code = text[document.line_start(header + 1) : document.line_start(last + 1)]
    literal = lines_inside_strings(code)
    for line in range(header + 1, last + 1):
        if line - header not in literal and document.line(line).startswith(inner):
            offset = document.line_start(line)
            yield Piece(offset, offset + len(inner), indent)


def _remove_lines(document: Document, first: int, last: int, indent: str) -> Piece:
    start, end = document.line_start(first), document.line_start(last + 1)
    return Piece(start, end, _comment_lines(document, document.file.text[start:end], indent))


def _comment_lines(document: Document, code: str, indent: str) -> str:
    return "".join(indent + comment + document.newline for comment in comments(code))


def _skip(pattern: re.Pattern[str], document: Document, offset: int) -> int:
    match = pattern.match(document.file.text, offset)
    assert match, "the grammar allows nothing else here"
    return match.end()
