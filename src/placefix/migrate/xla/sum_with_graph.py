"""Sum losses without their autograd graphs."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import zero
from placefix.model.changes import FunctionNode
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import StepLoop, trains_after
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.reports import is_report
from placefix.training.sums import accumulator, additions, is_number
from placefix.training.tensors import (
    is_backpropagated,
    is_on_device,
    is_scalar,
    may_have_graph,
    number_type,
)
from placefix.training.work import Work

NAME = "sum-with-graph"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for added, loop in additions(program):
        total, term = accumulator(program, added.total, loop), added.term
        if not (total and is_number(total.value) and program.is_within(loop.node, total.region)):
            continue
        if not (is_on_device(program, term) and may_have_graph(program, term)):
            continue
        others = set(map(program.statement_of, total.inside)) - {added.statement}
        if number_type(program, term) != "float" or not all(is_report(program, s) for s in others):
            continue
        if is_backpropagated(program, total.first) or _may_be_trained_on(program, loop):
            continue
        draft, name = Draft(program, spelling, added.statement), total.first.id
        draft.append(term, ".detach()")
        if is_scalar(program, term) and total.starts_at_zero(program):
            draft.replace(total.value, zero(draft, total.first, "float"))
            if not {read.tensor for read in reads(program).values()}.issuperset(total.later):
                draft.insert("after", total.region, f"{name} = {name}.cpu()")
        yield draft.finding("this sum keeps the graph of every step alive", "add `.detach()`")


def _may_be_trained_on(program: Program, loop: StepLoop) -> bool:
    function = program.scope_of(loop.node)
    is_open = isinstance(function, FunctionNode) and not program.callers(function)
    return trains_after(program, loop.node) or (is_open and not loop.work & Work.BACKWARD)
