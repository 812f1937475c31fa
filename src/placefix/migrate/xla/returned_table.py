"""Return a step's figures as tensors, where the caller takes their dictionary as a whole."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.program import Program
from placefix.training.results import returned_tables

NAME = "returned-table"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for table, numbers, calls in returned_tables(program):
        draft = Draft(program, spelling, table)
        if all(_read_at(draft, call, table, numbers) for call in calls):
            for value in numbers:
                leave_on_device(draft, value)
            yield draft.finding(WAITS, "return the tensors")


def _read_at(draft: Draft, call: ast.Call, table: ast.Dict, numbers: list[ast.expr]) -> bool:
    """Have the caller make the dictionary of numbers, which a later step can defer."""
    program, statement = draft.program, draft.program.statement_of(call)

    def read(name: str) -> str:
        keys = (program.code(key) for key in table.keys if key)
        entries = zip(keys, table.values, strict=True)
        items = (f"{key}: {name}[{key}]{'.item()' * (value in numbers)}" for key, value in entries)
        return f"{{{', '.join(items)}}}"

    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if (
            value is call
        ):
            draft.insert("after", statement, f"{name} = {read(name)}")
        case ast.Expr(ast.Call(_, [given])) if given is call:
            name = claim_name(program, program.scope_of(call), "figures", "step_figures")
            draft.insert("before", statement, f"{name} = {program.code(call)}")
            draft.replace(call, read(name))
        case _:
            return bool(program.as_statement(call))
    return True
