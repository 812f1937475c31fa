"""Return a step's figures as tensors, where the caller takes their dictionary as a whole."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to, returned
from placefix.semantic.nodes import constant
from placefix.semantic.scopes import claim_name, loads
from placefix.training.loops import loop_around
from placefix.training.program import Program
from placefix.training.reads import terms
from placefix.training.uses import results_of
from placefix.training.variables import definitions, has_known_callers

NAME = "returned-table"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for function in program.every(ast.FunctionDef):
        table = _returned_table(program, function)
        figures = [value for value in table.values if terms(program, value)] if table else []
        if not (table and figures and has_known_callers(program, function)):
            continue
        is_direct = isinstance(program.parent[table], ast.Return)
        if is_direct and results_of(program, figures[0]) is not None:
            continue  # each figure can be followed by itself
        draft, calls = Draft(program, spelling, table), program.callers(function)
        is_in_a_step = any(loop_around(program, call) for call in calls)
        if is_in_a_step and all(_read_at(draft, call, table, figures) for call in calls):
            for value in figures:
                leave_on_device(draft, value)
            yield draft.finding("this waits for the device at every step", "return the tensors")


def _returned_table(program: Program, function: ast.FunctionDef) -> ast.Dict | None:
    match returned(program, function):
        case [ast.Name() as name] if len(loads(program, name)) == 1:
            results = definitions(program, name) or []
        case [ast.Dict() as table]:
            results = [table]
        case _:
            return None
    match results, function.body[-1]:
        case [ast.Dict(keys) as table], ast.Return() if all(map(constant, keys)):
            return table if program.scope_of(table) is function else None
    return None


def _read_at(draft: Draft, call: ast.Call, table: ast.Dict, figures: list[ast.expr]) -> bool:
    """Have the caller make the dictionary of numbers, which a later step can postpone."""
    program, statement = draft.program, draft.program.statement_of(call)
    target = assigned_to(program, call)
    is_named = isinstance(target, ast.Name) and program.parent[target] is statement
    if program.as_statement(call):
        return True
    if isinstance(target, ast.Name) and is_named:
        name = target.id
    elif isinstance(statement, ast.Expr) and getattr(statement.value, "args", None) == [call]:
        name = claim_name(program, program.scope_of(call), "figures")
    else:
        return False
    keys = (program.code(key) for key in table.keys if key)
    entries = (
        f"{key}: {name}[{key}]{'.item()' * (value in figures)}"
        for key, value in zip(keys, table.values, strict=True)
    )
    numbers = f"{{{', '.join(entries)}}}"
    if is_named:
        draft.insert("after", statement, f"{name} = {numbers}")
    else:
        draft.insert("before", statement, f"{name} = {program.code(call)}")
        draft.replace(call, numbers)
    return True
