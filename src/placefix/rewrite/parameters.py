"""Adds optional parameters to a function, and removes parameters from it."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection, Sequence
from typing import Any

import libcst as cst

from placefix.model.changes import AddParameter, FunctionNode, RemoveParameter
from placefix.rewrite import fragment
from placefix.rewrite.calls import equal_sign
from placefix.rewrite.commas import ONE_SPACE, CommaList
from placefix.rewrite.document import Document
from placefix.rewrite.piece import Piece, Refusal
from placefix.semantic.imports import bindings_of
from placefix.source.file import SourceFile, Span

Parameter = cst.Param | cst.ParamSlash | cst.ParamStar

_BRACKET_OR_COMMENT = re.compile(r"[()]|#[^\r\n]*")


class EditParameters(cst.CSTTransformer):
    """New parameters go last, before only `**kwargs`; after a `*` they are keyword-only."""

    def __init__(
        self, removed: Collection[str], added: Sequence[AddParameter], document: Document
    ) -> None:
        super().__init__()
        self.removed, self.added, self.document = removed, added, document

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        present = [child for child in updated_node.params.children if isinstance(child, Parameter)]
        parameters = CommaList.of(updated_node.whitespace_before_params, present)
        items = parameters.items
        for change in self.added:
            parameters.insert(_end(items), self._parameter(change, items))
        for index, item in reversed([*enumerate(items)]):
            if isinstance(item, cst.Param) and item.name.value in self.removed:
                parameters.remove(index)
        if _end(items) and isinstance(items[_end(items) - 1], cst.ParamStar):
            parameters.remove(_end(items) - 1)
        if items and isinstance(items[0], cst.ParamSlash):
            parameters.remove(0)
        opening, items = parameters.build()
        return updated_node.with_changes(whitespace_before_params=opening, params=_sorted(items))

    def _parameter(self, change: AddParameter, neighbours: Sequence[Parameter]) -> cst.Param:
        annotation = change.annotation and cst.Annotation(cst.parse_expression(change.annotation))
        signs = [
            neighbour.equal
            for neighbour in neighbours
            if isinstance(neighbour, cst.Param) and bool(neighbour.annotation) == bool(annotation)
        ]
        if annotation:
            signs.insert(0, cst.AssignEqual(ONE_SPACE, ONE_SPACE))
        equal = equal_sign(signs, self.document)
        default = cst.parse_expression(change.default)
        return cst.Param(cst.Name(change.name), annotation or None, equal, default, star="")


def _end(items: Sequence[Parameter]) -> int:
    """The index of `**kwargs`, or else the length."""
    return sum(not (isinstance(item, cst.Param) and item.star == "**") for item in items)


def _sorted(items: Sequence[Parameter]) -> cst.Parameters:
    """Put each parameter into the field that libcst has for its kind."""
    fields: dict[str, Any] = {"params": [], "kwonly_params": []}
    for item in items:
        if isinstance(item, cst.ParamSlash):
            fields |= {"posonly_params": fields["params"], "posonly_ind": item, "params": []}
        elif isinstance(item, cst.ParamStar) or item.star == "*":
            fields["star_arg"] = item
        elif item.star == "**":
            fields["star_kwarg"] = item
        else:
            fields["kwonly_params" if "star_arg" in fields else "params"].append(item)
    return cst.Parameters(**fields)


def edit_header(
    document: Document, changes: Sequence[AddParameter | RemoveParameter]
) -> list[Piece]:
    """Render all the changes to the parameters of one function."""
    file, function = document.file, changes[0].function
    added = [change for change in changes if isinstance(change, AddParameter)]
    removed = {change.parameter.arg for change in changes if isinstance(change, RemoveParameter)}
    taken = _names_in(function)
    for change in added:
        if change.name in taken:
            raise Refusal(f"`{function.name}` already uses the name `{change.name}`")
        taken.add(change.name)

    arguments = function.args
    annotations = (arg.annotation for arg in ast.walk(arguments) if isinstance(arg, ast.arg))
    expressions = filter(None, [*annotations, *arguments.defaults, *arguments.kw_defaults])
    holes = sorted(map(file.span, expressions), key=lambda span: span.start)
    brackets = _brackets(file, function, holes)
    transformer = EditParameters(removed, added, document)
    return fragment.transform(brackets, holes, transformer, ("def f", ": 0"))


def _names_in(function: FunctionNode) -> set[str]:
    """The names that a new parameter would clash with or hide."""
    names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    for statement in function.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names.update(name for name, _ in bindings_of(node))
    return names


def _brackets(file: SourceFile, function: FunctionNode, holes: Sequence[Span]) -> Span:
    """Find the brackets around the parameters, which `ast` does not record."""
    position, depth, start = file.span(function).start, 0, 0
    skipped = list(holes)
    if sys.version_info >= (3, 12):
        skipped[:0] = map(file.span, function.type_params)
    for span in [*skipped, Span(file, len(file.text), len(file.text))]:
        for match in _BRACKET_OR_COMMENT.finditer(file.text, position, span.start):
            if match.group() == "(":
                start, depth = start or match.start(), depth + 1
            elif match.group() == ")" and not (depth := depth - 1):
                return Span(file, start, match.end())
        position = span.end
    raise Refusal("its parameter list cannot be found")
