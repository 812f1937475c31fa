"""Tie weights again after the move that separates them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.in_place import keep_parameters
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.training.parameters import keeps_parameters, module_moves
from placefix.training.program import Program
from placefix.training.ties import (
    Tie,
    always_holds,
    is_tied_after,
    other_ties,
    paths_to,
    runs_after,
    ties,
)

NAME = "tied-weights"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    moves = [
        move for move in module_moves(program).items() if not keeps_parameters(program, move[0])
    ]
    for move, module in moves:
        others = other_ties(program, module)
        is_loss = any(kind.endswith("Loss") for kind in program.kinds(module))
        if not is_loss and (undone := [s for s in others if not runs_after(program, s, move)]):
            draft = Draft(program, spelling, move)
            keep_parameters(draft, move)
            yield _finding(draft, undone[0])
            continue
        for tie in (tie for tie in ties(program) if not runs_after(program, tie.statement, move)):
            for path in sorted(paths_to(program, tie, move, module)):
                draft = Draft(program, spelling, move)
                if _tie_again(draft, tie, move, module, path):
                    yield _finding(draft, tie.statement)


def _finding(draft: Draft, tie: ast.stmt) -> Finding:
    message = f"this move undoes `{draft.program.code(tie)}`"
    return draft.finding(message, "tie them again after the move")


def _tie_again(draft: Draft, tie: Tie, move: ast.Call, module: ast.expr, path: str) -> bool:
    program, statement = draft.program, draft.program.statement_of(move)
    holder = assigned_to(program, move) or (module if program.as_statement(move) else None)
    if not isinstance(holder, ast.Name | ast.Attribute) or not always_holds(program, tie):
        keep_parameters(draft, move)
        return True
    target, source = (f"{program.code(holder)}{path}{side}" for side in tie.paths)
    if is_tied_after(program, move, target, source):
        return False
    draft.insert("after", statement, f"{target} = {source}  # the move to XLA unties them")
    return True
