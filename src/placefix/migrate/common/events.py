"""Time with the wall clock in place of CUDA events."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import method_of
from placefix.semantic.scopes import loads
from placefix.training.program import Program

NAME = "events"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """One fix for all, because an elapsed time is taken between two events."""
    made = program.calls("torch.cuda.Event")
    if not made or any(spelling.may_stay(program, call) for call in made):
        return
    draft = Draft(program, spelling, made[0])
    wait = str(spelling.calls["torch.cuda.synchronize"])
    wait += "" if wait.endswith(")") else "()"
    for call in made:
        event = assigned_to(program, call)
        if not isinstance(event, ast.Name):
            return
        draft.delete(program.statement_of(call))
        for use in loads(program, event):
            parent = program.parent[use]
            using = program.parent[parent] if isinstance(parent, ast.Attribute) else parent
            if not isinstance(using, ast.Call):
                return
            method, statement = method_of(using), program.as_statement(using)
            if method == "record" and statement:
                now = wait + "\n{} = time.perf_counter()"
                draft.replace(statement, draft.spell(now, use, near=use))
            elif method == "synchronize" and statement:
                draft.delete(statement)
            elif method != "elapsed_time":
                return
            elif parent is not using:
                draft.replace(using, f"({program.code(using.args[0])} - {use.id}) * 1000")
    yield draft.finding("CUDA events need a GPU", "read the clock after waiting for the device")
