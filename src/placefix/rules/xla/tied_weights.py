"""Tie weights again after the move that separates them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.program import Program
from placefix.analysis.training.ties import (
    SWAP,
    Tie,
    keeps_parameters,
    module_moves,
    paths_to,
    ties,
)
from placefix.analysis.training.variables import assigned_to
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for tie in ties(program):
        for move, module in module_moves(program):
            for path in (
                ()
                if keeps_parameters(program, move)
                else sorted(paths_to(program, tie, move, module))
            ):
                draft = Draft(program, spelling, move)
                if _tie_again(draft, tie, move, module, path):
                    yield draft.finding(
                        f"this move undoes `{program.code(tie.statement)}`",
                        "tie them again after the move",
                    )


def _tie_again(draft: Draft, tie: Tie, move: ast.Call, module: ast.expr, path: str) -> bool:
    program, statement = draft.program, draft.program.statement_of(move)
    holder = assigned_to(program, move) or (module if program.as_statement(move) else None)
    is_certain = not program.is_conditional(tie.statement, program.scope_of(tie.statement))
    is_certain &= (
        getattr(program.scope_of(tie.statement), "name", "") == "__init__" or tie.root != "self"
    )
    if not isinstance(holder, ast.Name | ast.Attribute) or not is_certain:
        # Swapping in place keeps whatever is tied, and needs no name for the model.
        code = f"{SWAP}(True)  # keeps the weights tied"
        draft.insert("before", statement, draft.spell(code))
        return True
    target, source = (f"{program.code(holder)}{path}{side}" for side in tie.paths)
    done = {f"{target} = {source}", f"{source} = {target}"}
    if done.intersection(map(ast.unparse, program.rest_of(program.scope_of(move), move))):
        return False
    draft.insert("after", statement, f"{target} = {source}  # the move to XLA unties them")
    return True
