"""Join the pieces of a tensor once, rather than at every step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.accesses import interruptions
from placefix.training.collections import growing_tensors
from placefix.training.program import Program
from placefix.training.tensors import is_fresh

NAME = "growing-tensor"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for statement, call, loop in growing_tensors(program):
        draft, whole = Draft(program, spelling, call), statement.targets[0]
        pair = call.args[0]
        options: list[ast.expr | ast.keyword] = [*call.args[1:], *call.keywords]
        assert isinstance(pair, ast.List | ast.Tuple)
        piece, node = pair.elts[1], program.statement_of(loop.node)
        is_alone = interruptions(program, statement, whole, loop) == []
        if is_alone and isinstance(whole, ast.Name) and whole.id not in program.code(piece):
            name = claim_name(program, program.scope_of(node), f"{whole.id}_pieces")
            given = ", ".join([f"[{whole.id}, *{name}]", *map(program.code, options)])
            draft.insert("before", node, f"{name} = []")
            copy = "" if is_fresh(program, piece) else ".clone()"
            draft.keep(statement, piece, f"{name}.append(", f"{copy})")
            draft.insert("after", node, f"{whole.id} = {program.code(call.func)}({given})")
        yield draft.finding(
            "this tensor has a new shape at every step, and XLA compiles for each shape",
            "collect the pieces in a list, or write into a tensor of the final size",
        )
