"""Copy a tensor to the CPU once, before a loop looks at its items."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import copies
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.copies import HostCopy
from placefix.training.inspections import item_loops, parameter_loops, reads_whole_tensors
from placefix.training.program import Program

NAME = "item-reads"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for clause, iterables, copy in item_loops(program):
        draft = Draft(program, spelling, clause.iter)
        for tensor in iterables:
            draft.append(tensor, ".cpu()")
        if copy.variables:
            draft.insert("before", copy.point, copies(draft, copy.variables))
        yield draft.finding(
            "each item that this looks at is a graph and a transfer", "copy it to the CPU first"
        )
    for loop, copy in parameter_loops(program):
        draft = Draft(program, spelling, loop)
        if reads_whole_tensors(copy):
            _copy_parameter(draft, copy)
        yield draft.finding(
            "each look at a parameter is a graph and a transfer",
            "stack the figures of all parameters, and read them once",
        )


def _copy_parameter(draft: Draft, copy: HostCopy) -> None:
    program, [weight], lines = draft.program, copy.variables, []
    if copy.gradients:
        name = claim_name(program, program.scope_of(copy.point), "grad", f"{weight}_grad")
        lines.append(f"{name} = None if {weight}.grad is None else {weight}.grad.cpu()")
        for gradient in copy.gradients:
            draft.replace(gradient, name)
    draft.insert("before", copy.point, "\n".join([*lines, copies(draft, copy.variables)]))
