"""Wraps and replaces expressions, with the brackets that keep their meaning."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

import libcst as cst

from placefix.rewrite.code import adapt, comments, parse_statements
from placefix.rewrite.document import Document
from placefix.rewrite.fragment import hole
from placefix.rewrite.fstrings import code_for
from placefix.rewrite.piece import Piece, Refusal, Slot
from placefix.rewrite.precedence import Binding, binding, required
from placefix.source.file import LINE_END, Span

_HOLE = hole(0)
_CLOSING = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*\)")


class Parenthesise(cst.CSTTransformer):
    """Puts brackets around the hole in a template."""

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        if updated_node.value != _HOLE:
            return updated_node
        return updated_node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def surround(
    document: Document, outer: ast.expr | ast.stmt, inner: ast.expr, before: str, after: str
) -> list[Piece]:
    """Keep `inner`, and replace the rest of `outer` (which may be `inner` itself)."""
    file, path = document.file, document.path(outer)
    if isinstance(inner, ast.Starred | ast.Slice):
        raise Refusal("it is not an expression of its own")
    whole, kept = file.span(outer), file.span(inner)
    template = code_for(document, path, before + _HOLE + after)
    if isinstance(outer, ast.stmt) and LINE_END.search(template) and not _alone(document, whole):
        raise Refusal("it shares its line with another statement")

    holds = _binding(inner, kept.text)
    if _needs_brackets_in(template, holds, kept.text) or isinstance(inner, ast.NamedExpr):
        holds = Binding.PRIMARY
        if outer is inner and (group := _group(document, path)):
            whole = kept = group
        else:
            template = cst.parse_module(template).visit(Parenthesise()).code
    template = _fit(document, path, whole, template, holds)
    before, _, after = adapt(document, template, document.indent(outer.lineno)).partition(_HOLE)
    lost = [file.text[whole.start : kept.start], file.text[kept.end : whole.end]]
    return [
        *_keep_comments(document, path, lost, template),
        Piece(whole.start, kept.start, before, Slot.EXPRESSION_START, len(path)),
        Piece(kept.end, whole.end, after, Slot.EXPRESSION_END, len(path)),
    ]


def replace(document: Document, node: ast.expr, code: str) -> list[Piece]:
    path, span = document.path(node), document.file.span(node)
    code = _fit(document, path, span, code_for(document, path, code))
    piece = Piece(span.start, span.end, adapt(document, code, document.indent(node.lineno)))
    return [*_keep_comments(document, path, [span.text], code), piece]


def _needs_brackets_in(template: str, holds: Binding, code: str) -> bool:
    """Whether `code` needs brackets to fill the hole of a template."""
    before = template.partition(_HOLE)[0]
    enclosed = sum(map(before.count, "([{")) > sum(map(before.count, ")]}"))
    if not enclosed and LINE_END.search(code) and not parse_statements(code):
        return True  # its line breaks rely on brackets that may be about to go
    return any(
        holds < required(parent, child)
        for statement in parse_statements(template) or ()
        for parent in ast.walk(statement)
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.Name) and child.id == _HOLE
    )


def _fit(
    document: Document,
    path: Sequence[ast.AST],
    span: Span,
    code: str,
    hole_holds: Binding = Binding.PRIMARY,
) -> str:
    """Bracket `code` if it needs that in the place of `span`, the last node of `path`."""
    *_, parent, node = path
    if not isinstance(node, ast.expr):
        return code
    file = document.file
    if isinstance(parent, ast.Call) and span.end == file.span(parent).end:
        return f"({code})"  # a lone generator's brackets were also the call's
    match parse_statements(code):
        case [ast.Expr(value=value) as statement] if not _in_brackets(statement):
            holds = hole_holds if code == _HOLE else _binding(value, code)
            if holds < required(parent, node):
                grouped = span == file.span(node) and _group(document, path)
                code = code if grouped else f"({code})"
    # As in `in[x]`, where no space kept the words apart.
    left = _joins(file.text[span.start - 1 : span.start], code[:1])
    right = _joins(code[-1:], file.text[span.end : span.end + 1])
    return " " * left + code + " " * right


def _joins(left: str, right: str) -> bool:
    return bool(left and right) and f"_{left}{right}".isidentifier()


def _in_brackets(statement: ast.Expr) -> bool:
    return statement.col_offset < statement.value.col_offset or statement.value.lineno > 1


def _binding(node: ast.expr, code: str) -> Binding:
    if isinstance(node, ast.Tuple):  # its span includes its brackets, if it has any
        match parse_statements(f"{code}._"):
            case [ast.Expr(value=ast.Attribute())]:
                return Binding.PRIMARY
    return binding(node)


def _group(document: Document, path: Sequence[ast.AST]) -> Span | None:
    """The last node of `path` with the brackets that hold it and nothing else, if there are any."""
    *_, parent, node = path
    assert isinstance(node, ast.expr)
    file, span = document.file, document.file.span(node)
    closing = _CLOSING.match(file.text, span.end)
    start = span.start - 1
    while start > 0 and file.text[start].isspace():
        start -= 1
    if not closing or start < 0 or file.text[start] != "(":
        return None
    line = document.line_of(start)
    if line < node.lineno and "#" in document.line(line):
        return None
    if isinstance(parent, ast.Call) and file.span(parent).end == closing.end():
        return None
    if isinstance(parent, ast.ClassDef):
        return None
    return Span(file, start, closing.end())


def _alone(document: Document, span: Span) -> bool:
    rest = document.file.text[span.end : document.line_start(document.line_of(span.end) + 1)]
    return document.starts_line(span.start) and not rest.lstrip().startswith(";")


def _keep_comments(
    document: Document, path: Sequence[ast.AST], lost: Sequence[str], new: str
) -> list[Piece]:
    """Move the comments of replaced code to the lines above its statement."""
    moved = [comment for code in lost for comment in comments(code) if comment not in new]
    if not moved:
        return []
    statement = next(node for node in reversed(path) if isinstance(node, ast.stmt))
    start = document.start(statement)
    if not document.starts_line(start):
        raise Refusal("a comment inside it would be lost")
    line = document.line_of(start)
    text = "".join(document.indent(line) + comment + document.newline for comment in moved)
    offset = document.line_start(line)
    return [Piece(offset, offset, text, Slot.STATEMENT_START, len(path) + 1)]
