"""Compute a value with the rest of the step, so that reading it is only a transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import dedented, detached
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.computed_reads import comprehensions_of_figures, computed_reads
from placefix.training.naming import names_for
from placefix.training.program import Program
from placefix.training.reads import Read

NAME = "computed-reads"
CONSEQUENCE = Consequence.SLOW

_MESSAGE = "what this computes would be a graph of its own"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for read, point in computed_reads(program):
        draft, name = Draft(program, spelling, read.node), _name(program, read, point)
        lines = dedented(program.code(read.tensor), program.statement_of(read.node))
        code = "\n".join(lines)
        draft.insert("before", point, f"{name} = ({code})" if lines[1:] else f"{name} = {code}")
        draft.replace(read.tensor, name)
        yield draft.finding(_MESSAGE, "compute it before the sync")
    for target, read in comprehensions_of_figures(program):
        draft, name = Draft(program, spelling, read.node), target.id
        draft.keep(read.node, read.tensor, after=detached(program, read.tensor))
        if isinstance(program.parent[read.node], ast.DictComp):
            numbers = f"{{key: figure.item() for key, figure in {name}.items()}}"
        else:
            numbers = f"[figure.item() for figure in {name}]"
        draft.insert("after", program.statement_of(target), f"{name} = {numbers}")
        yield draft.finding(_MESSAGE, "compute them all before the first is read")


def _name(program: Program, read: Read, point: ast.stmt) -> str:
    match point:
        case ast.Assign([ast.Name(name)], value) if value is read.node:
            return name
    return claim_name(program, program.scope_of(point), *names_for(program, read.tensor))
