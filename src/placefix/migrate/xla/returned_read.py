"""Return the tensor from a step function, and leave the reading to its callers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import is_none_test, is_not_none
from placefix.semantic.flow import returned
from placefix.semantic.nodes import parts_of
from placefix.training.loops import loop_around, loops_running
from placefix.training.program import Program
from placefix.training.reads import reads, terms
from placefix.training.uses import can_wait, results_of
from placefix.training.variables import has_known_callers

NAME = "returned-read"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    functions = dict.fromkeys(program.scope_of(read.node) for read in reads(program).values())
    for function in (f for f in functions if isinstance(f, ast.FunctionDef)):
        results = [r for r in returned(program, function) if r and ast.unparse(r) != "None"]
        may_be_none = len(results) < len(returned(program, function))
        may_be_none |= not _always_returns(function.body)
        rows = [parts_of(result) for result in results]
        if not rows or any(row.keys() != rows[0].keys() for row in rows):
            continue
        for key in rows[0]:
            column = [row[key] for row in rows]
            if not all(terms(program, value) and loops_running(program, value) for value in column):
                continue
            if any(loop_around(program, value) for value in column):
                continue  # it ends the loop
            uses = results_of(program, column[0])
            if uses is None or not has_known_callers(program, function):
                continue
            is_needed = bool(uses) and not can_wait(program, column[0])
            uses = [use for use in uses if not is_none_test(program.parent[use])]
            is_guarded = key is not None or all(is_not_none(program, use) for use in uses)
            if not is_needed and (is_guarded or not may_be_none):
                draft = Draft(program, spelling, column[0])
                for value in column:
                    leave_on_device(draft, value)
                _annotate(draft, function, key)
                for use in uses:
                    draft.append(use, ".item()")
                yield draft.finding("this waits for the device at every step", "return the tensor")


def _annotate(draft: Draft, function: ast.FunctionDef, position: object) -> None:
    match function.returns:
        case ast.Subscript(_, ast.Tuple(parts)) if isinstance(position, int) and position < len(
            parts
        ):
            draft.replace(parts[position], draft.spell("torch.Tensor"))
        case ast.Name("float" | "int") as annotation:
            draft.replace(annotation, draft.spell("torch.Tensor"))


def _always_returns(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.With(_, body)]:
            return _always_returns(body)
        case [ast.If(_, body, orelse)]:
            return _always_returns(body) and _always_returns(orelse)
    return bool(block) and isinstance(block[-1], ast.Return)
