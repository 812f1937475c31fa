"""Remove `fused=True`, for the step `unsupported`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import RemoveEntry
from placefix.model.finding import Finding
from placefix.training.fusing import (
    fused_requests,
    is_sole_update,
    restored_states,
    sole_options,
    spent_flags,
    spreads_of,
)
from placefix.training.program import Program


def without_fusing(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for request in fused_requests(program):
        draft = Draft(program, spelling, request)
        for flag in spent_flags(program, _remove(draft, request)):
            if flag.is_shown:
                draft.replace(flag.assignment.value, "False")
            else:
                draft.delete(flag.assignment)
        for state in restored_states(program, request):
            draft.wrap(state, draft.spell("unfused(", near=state), ")")
        yield draft.finding("a fused optimizer raises on XLA", "remove `fused`")


def _remove(draft: Draft, request: ast.expr) -> list[ast.AST]:
    """Remove the option, and return the code that goes with it."""
    program, holder = draft.program, draft.program.parent[request]
    if options := sole_options(program, request):
        spreads = spreads_of(program, options)
        for spread in spreads or ():
            _remove_keyword(draft, spread)
        if not spreads:
            draft.replace(options, "{}")
        elif program.parent[options] not in spreads:
            draft.delete(program.statement_of(options))
        return [options]
    if isinstance(holder, ast.keyword) and not is_sole_update(program.parent[holder]):
        _remove_keyword(draft, holder)
    elif isinstance(holder, ast.Dict):
        draft.changes.append(RemoveEntry(program.file_of(holder), holder, request))
    else:
        draft.delete(statement := program.statement_of(request))
        guard = program.parent[statement]
        if isinstance(guard, ast.If) and guard.body == [statement] and not guard.orelse:
            return [guard]
    return [request]


def _remove_keyword(draft: Draft, option: ast.keyword) -> None:
    call = draft.program.parent[option]
    assert isinstance(call, ast.Call)
    draft.remove_argument(call, option)
