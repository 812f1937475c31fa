"""Adds keywords to a call and removes arguments from it."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import libcst as cst

from placefix.model.changes import AddKeyword, RemoveArgument
from placefix.rewrite import fragment
from placefix.rewrite.commas import NO_SPACE, ONE_SPACE, CommaList
from placefix.rewrite.document import Document
from placefix.rewrite.fstrings import code_for
from placefix.rewrite.piece import Piece, Refusal, Slot


class EditArguments(cst.CSTTransformer):
    def __init__(
        self, removed: Sequence[int], added: Sequence[tuple[str, str]], document: Document
    ) -> None:
        super().__init__()
        self.removed, self.added, self.document = removed, added, document

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        arguments = CommaList.of(updated_node.whitespace_before_args, list(updated_node.args))
        for name, value in self.added:
            equal = equal_sign([argument.equal for argument in updated_node.args], self.document)
            keyword = cst.Arg(cst.parse_expression(value), cst.Name(name), equal)
            index = len(arguments.items)
            while index and arguments.items[index - 1].star == "**":
                index -= 1
            arguments.insert(index, keyword)
        for index in sorted(self.removed, reverse=True):
            arguments.remove(
                [item.value for item in arguments.items].index(updated_node.args[index].value)
            )
        opening, items = arguments.build()
        return updated_node.with_changes(whitespace_before_args=opening, args=items)


def equal_sign(neighbours: Sequence[object], document: Document) -> cst.AssignEqual:
    """`=` spaced like the last of its neighbours, or else like most in the file."""
    signs = [sign for sign in neighbours if isinstance(sign, cst.AssignEqual)]
    spaced = not signs[-1].whitespace_before.empty if signs else document.spaces_keywords
    space = ONE_SPACE if spaced else NO_SPACE
    return cst.AssignEqual(whitespace_before=space, whitespace_after=space)


def edit_call(document: Document, changes: Sequence[AddKeyword | RemoveArgument]) -> list[Piece]:
    """Render all the changes to the arguments of one call."""
    file, call = document.file, changes[0].call
    path = document.path(call)
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    arguments.sort(key=lambda argument: (argument.lineno, argument.col_offset))
    spans = [file.span(argument) for argument in arguments]
    removed = [spans.index(file.span(c.argument)) for c in changes if isinstance(c, RemoveArgument)]
    added = [
        (change.name, code_for(document, path, change.value))
        for change in changes
        if isinstance(change, AddKeyword)
    ]
    code_for(document, path, "")  # a removal, too, changes what f"{call()=}" prints

    kept = (argument for index, argument in enumerate(arguments) if index not in removed)
    names = [argument.arg for argument in kept if isinstance(argument, ast.keyword)]
    for name, _ in added:
        if name in names:
            raise Refusal(f"the call already passes `{name}`")
        names.append(name)

    if spans and spans[0].end == file.span(call).end:
        # A lone generator shares the call's brackets, and needs its own beside a neighbour.
        start, end, depth = spans[0].start, spans[0].end, len(path) + 0.5
        if removed:
            raise Refusal("its only argument is a generator")
        equal = " = " if document.spaces_keywords else "="
        keywords = "".join(f", {name}{equal}{value}" for name, value in added)
        return [
            Piece(start, start, "(", Slot.EXPRESSION_START, depth),
            Piece(end, end, keywords + ")", Slot.EXPRESSION_END, depth),
        ]
    holes = [file.span(call.func), *(file.span(_value(argument)) for argument in arguments)]
    transformer = EditArguments(removed, added, document)
    return fragment.transform(file.span(call), holes, transformer, ("(", ")"))


def _value(argument: ast.expr | ast.keyword) -> ast.expr:
    return argument.value if isinstance(argument, ast.keyword | ast.Starred) else argument
