"""Merge the branches of a condition that chose between two devices, once both name the same."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, only_asks
from placefix.migrate.common.spelling import Spelling
from placefix.model.finding import Finding
from placefix.semantic.nodes import same_code
from placefix.training.program import Program

NAME = "same-branches"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    placing = re.compile(rf"{re.escape(spelling.device)}|\.to\(|torch\.\w+Tensor")
    for choice in (*program.every(ast.If), *program.every(ast.IfExp)):
        match choice:
            case ast.If(test, [first], [second]) | ast.IfExp(test, first, second):
                if not (type(first) is type(second) and placing.search(program.code(first))):
                    continue
                if same_code(first, second) and only_asks(program, test):
                    draft = Draft(program, spelling, choice)
                    if isinstance(choice, ast.If):
                        draft.keep_branch(choice, "body")
                    else:
                        draft.keep(choice, choice.body)
                    yield draft.finding("both branches now do the same", "keep one")
