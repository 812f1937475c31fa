"""Move a model before its optimizer is built."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import CallSite
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.in_place import keep_parameters
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import receiver_of, same_code, start
from placefix.training.anchors import is_ready
from placefix.training.devices import moved_to
from placefix.training.parameters import keeps_parameters, moves_after_taking, round_trips
from placefix.training.program import Program

NAME = "late-move"
CONSEQUENCE = Consequence.WRONG

_MESSAGE = "the optimizer keeps the parameters that this move replaces, so nothing trains"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    known = {late.call for late in program.late_moves}
    unknown = (move for move in moves_after_taking(program) if move not in known)
    for move in dict.fromkeys((*round_trips(program), *unknown)):
        if not keeps_parameters(program, move):
            yield _swap(Draft(program, spelling, move), move)
    for late in program.late_moves:
        call_site = late.optimizer.call_site
        if call_site is None or not moved_to(late.call):
            continue
        if keeps_parameters(program, late.call):
            continue
        draft = Draft(program, spelling, late.call)
        statement = program.statement_of(late.call)
        built = _built_beside(program, call_site, statement)
        if built and _can_go_before(program, late.call, built):
            draft.delete(statement)
            draft.insert("before", built, program.code(statement))
            yield draft.finding(_MESSAGE, "move the model first")
        else:
            yield _swap(draft, late.call)


def _swap(draft: Draft, move: ast.Call) -> Finding:
    keep_parameters(draft, move)
    return draft.finding(_MESSAGE, "have the move keep the parameter objects")


def _built_beside(program: Program, call_site: CallSite | None, move: ast.stmt) -> ast.stmt | None:
    """The statement of the move's own block that builds the optimizer."""
    while call_site:
        for earlier in program.before(move):
            if call_site.node in program and program.is_within(call_site.node, earlier):
                return earlier
        call_site = call_site.returned_by
    return None


def _can_go_before(program: Program, move: ast.Call, built: ast.stmt) -> bool:
    """Whether the optimizer takes the parameters right there, and nothing else needs the CPU's."""
    model, device, statement = receiver_of(move, "to"), moved_to(move), program.statement_of(move)
    target = assigned_to(program, move)
    if not (model and device) or not (
        program.as_statement(move) or (target and same_code(target, model))
    ):
        return False
    between = [s for s in program.before(statement) if start(s) > start(built)]
    mentioned = [
        any(same_code(n, model) for n in ast.walk(s) if isinstance(n, ast.expr))
        for s in (built, *between)
    ]
    return mentioned[0] and not any(mentioned[1:]) and is_ready(program, device, built)
