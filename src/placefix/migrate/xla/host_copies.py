"""Serve the reads at the end of a step with one transfer, and no graph of their own."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import copies, dedented
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.scopes import claim_name
from placefix.training.loops import step_loops
from placefix.training.naming import names_for
from placefix.training.program import Program
from placefix.training.reads import Read
from placefix.training.tails import computed_read, tail_copy

NAME = "host-copies"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if copy := tail_copy(program, loop):
            draft = Draft(program, spelling, next(iter(copy.variables.values())))
            draft.insert("before", copy.point, copies(draft, copy.variables))
            yield draft.finding(
                "each read from here on is a transfer or a graph of its own",
                "copy the tensors to the CPU once",
            )
        elif read := computed_read(program, loop):
            draft = Draft(program, spelling, read.node)
            _compute_first(draft, read)
            yield draft.finding(
                "what this computes would be a graph of its own", "compute it before the sync"
            )


def _compute_first(draft: Draft, read: Read) -> None:
    program, statement = draft.program, draft.program.statement_of(read.node)
    match assigned_to(program, read.node), statement:
        case ast.Name(name), ast.Assign([ast.Name()]):
            pass
        case _:
            name = claim_name(
                program, program.scope_of(statement), *names_for(program, read.tensor)
            )
    code = "\n".join(dedented(program.code(read.tensor), statement))
    draft.insert("before", statement, f"{name} = ({code})" if "\n" in code else f"{name} = {code}")
    draft.replace(read.tensor, name)
