"""Sum losses without their autograd graphs."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import detached
from placefix.model.changes import FunctionNode
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, method_of
from placefix.training.loops import StepLoop, trains_after
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.reports import is_report
from placefix.training.sums import additions, is_number, lifetime
from placefix.training.tensors import (
    is_backpropagated,
    is_on_device,
    is_scalar,
    number_type,
)
from placefix.training.work import Work

NAME = "sum-with-graph"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for added, loop in additions(program):
        life, term = lifetime(program, added.total, loop), added.term
        if not (life and is_number(life.value) and is_on_device(program, term)):
            continue
        if method_of(term) == "detach" or not detached(program, term):
            continue
        if not program.is_within(loop.node, life.region) or _may_be_trained_on(program, loop):
            continue
        others = {program.statement_of(name) for name in life.inside} - {added.statement}
        if number_type(program, term) != "float" or is_backpropagated(program, life.first):
            continue
        if not all(is_report(program, statement) for statement in others):
            continue
        draft, name = Draft(program, spelling, added.statement), life.first.id
        draft.append(term, ".detach()")
        is_alone = len(getattr(program.statement_of(life.first), "targets", ())) == 1
        if is_scalar(program, term) and is_alone and not constant(life.value):
            draft.replace(
                life.value, draft.spell("torch.zeros((), device={})", draft.device(life.first))
            )
            read = {one.tensor for one in reads(program).values()}
            if not read.issuperset(life.later):
                draft.insert("after", life.region, f"{name} = {name}.cpu()")
        yield draft.finding("this sum keeps the graph of every step alive", "add `.detach()`")


def _may_be_trained_on(program: Program, loop: StepLoop) -> bool:
    function = program.scope_of(loop.node)
    is_open = isinstance(function, FunctionNode) and not program.callers(function)
    return trains_after(program, loop.node) or (is_open and not loop.work & Work.BACKWARD)
