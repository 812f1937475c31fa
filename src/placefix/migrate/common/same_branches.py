"""Merge the branches of a condition that the port has made equal."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import same_code
from placefix.training.cuda_code import names_a_placement, only_asks
from placefix.training.program import Program

NAME = "same-branches"
CONSEQUENCE = Consequence.NOTE

_FINDING = "both branches now do the same", "keep one"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for choice in program.every(ast.IfExp):
        if _is_same(program, [choice.body], [choice.orelse]) and _may_merge(program, choice):
            draft = Draft(program, spelling, choice)
            draft.keep(choice, choice.body)
            yield draft.finding(*_FINDING)
    for branch in program.every(ast.If):
        body, orelse = (_without_pass(block) for block in (branch.body, branch.orelse))
        if _is_same(program, body, orelse) and _may_merge(program, branch):
            draft = Draft(program, spelling, branch)
            if body or program.is_elif(branch):
                draft.keep_branch(branch, "body" if branch.orelse else "orelse")
            else:
                draft.delete(branch)
            yield draft.finding(*_FINDING)


def _without_pass(block: list[ast.stmt]) -> list[ast.stmt]:
    return [statement for statement in block if not isinstance(statement, ast.Pass)]


def _is_same(program: Program, first: Sequence[ast.AST], second: Sequence[ast.AST]) -> bool:
    return len(first) == len(second) and all(
        same_code(one, other) or "" != program.name_of(one) == program.name_of(other)
        for one, other in zip(first, second, strict=True)
    )


def _may_merge(program: Program, choice: ast.If | ast.IfExp) -> bool:
    """Equal branches that the author wrote, and that place nothing, are none of our business."""
    is_ours = program.file_of(choice).is_edited(choice) or names_a_placement(program, choice)
    return is_ours and only_asks(program, choice.test)
