"""Merge the branches of a condition that chose between two devices, once both name the same."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import same_code
from placefix.training.cuda_code import names_a_placement, only_asks
from placefix.training.program import Program

NAME = "same-branches"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for choice in (*program.every(ast.If), *program.every(ast.IfExp)):
        match choice:
            case ast.If(test, [first], [second]) | ast.IfExp(test, first, second) if (
                _is_same(program, first, second)
                and names_a_placement(program, first)
                and only_asks(program, test)
            ):
                draft = Draft(program, spelling, choice)
                if isinstance(choice, ast.If):
                    draft.keep_branch(choice, "body")
                else:
                    draft.keep(choice, choice.body)
                yield draft.finding("both branches now do the same", "keep one")


def _is_same(program: Program, first: ast.AST, second: ast.AST) -> bool:
    name = program.name_of(first)
    return name == program.name_of(second) if name else same_code(first, second)
