"""Remove the branches, `try` blocks and `with` blocks that the port has left without a purpose."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import RemoveClause
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import without_not
from placefix.training.program import Program

NAME = "empty-blocks"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    blocks = (*program.every(ast.If), *program.every(ast.Try), *program.every(ast.With))
    for block in (block for block in blocks if program.file_of(block).history):
        draft, file = Draft(program, spelling, block), program.file_of(block)
        match block:
            case ast.If(_, [*_, last], [ast.Pass() as empty]) if file.is_edited(empty):
                if not isinstance(last, ast.Pass):
                    draft.changes.append(RemoveClause(file, block))
            case ast.If(test, [ast.Pass() as empty], [first, *_]) if file.is_edited(empty):
                is_plain = first.lineno > empty.lineno + 1 and empty.lineno > (test.end_lineno or 0)
                if is_plain and not (program.is_elif(first) or isinstance(first, ast.Pass)):
                    _negate(draft, test)
                    draft.changes.append(RemoveClause(file, block))
            case ast.Try([ast.Pass() as empty], _, [], []) if file.is_edited(empty):
                draft.delete(block)
            case ast.With([ast.withitem(ast.Call(_, [], []) as context, None)], body):
                if program.called(context) == "contextlib.nullcontext" and file.is_edited(context):
                    if all(isinstance(statement, ast.Pass) for statement in body):
                        draft.delete(block)
                    else:
                        draft.changes.append(RemoveClause(file, block))
        if draft.changes:
            yield draft.finding("this block now does nothing", "remove it")


def _negate(draft: Draft, test: ast.expr) -> None:
    asked, answer = without_not(test)
    if not answer:
        draft.keep(test, asked)
    elif isinstance(test, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        draft.replace(test, f"not {draft.program.code(test)}")
    else:
        draft.replace(test, f"not ({draft.program.code(test)})")
