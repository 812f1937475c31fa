"""End each iteration of a step loop with one sync, after all its device work."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import insert_sync
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import start
from placefix.training.loops import (
    StepLoop,
    is_in_every_step,
    own_nodes,
    own_work,
    rest_of_step,
    step_loops,
)
from placefix.training.program import Program
from placefix.training.sums import accumulator, additions
from placefix.training.syncs import (
    PENDING,
    always_syncs,
    explicit_syncs,
    first_plain_read,
    first_trailing_read,
    is_bare_sync,
    is_pending_before,
    last_work,
    turning_point,
    unsynced_exits,
    waits,
)
from placefix.training.tensors import is_on_device
from placefix.training.work import Work

NAME = "sync"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if not loop.body:
            continue
        draft = Draft(program, spelling, loop.node)
        if loop.is_wrapped:
            _before_reads(draft, loop)
        elif point := turning_point(program, loop):
            _at(draft, point, loop)
        else:
            _after_work(draft, loop)
        # The other syncs depend on where that one is, so they wait for the next round.
        if not draft.changes and not loop.is_wrapped:
            _before_reads(draft, loop)
        if not draft.changes:
            _before_pauses(draft, loop)
        for early in () if draft.changes else unsynced_exits(program, loop):
            insert_sync(draft, "before", early)
        if not loop.is_wrapped and not is_in_every_step(program, loop):
            _before_loop(draft, loop)
        if draft.changes:
            yield draft.finding(
                "a step of this loop ends without a sync", "call `torch_xla.sync()`"
            )


def _at(draft: Draft, point: ast.stmt, loop: StepLoop) -> None:
    program, node = draft.program, draft.program.statement_of(loop.node)
    if is_pending_before(program, point, loop):
        insert_sync(draft, "before", point)
        if own_work(program, [point, *rest_of_step(program, point, loop)]) & Work.TRAINING:
            insert_sync(draft, "after", node)


def _after_work(draft: Draft, loop: StepLoop) -> None:
    program, body = draft.program, loop.body
    index = last_work(program, loop.body)
    if any(always_syncs(program, statement) for statement in body[index:]):
        return
    read = first_trailing_read(program, loop)
    if read and not program.is_within(read, loop.node):  # in a step function
        rest = rest_of_step(program, read, loop)
        if not own_work(program, [read, *rest]) & PENDING and read in own_nodes(
            program, [body[index]]
        ):
            insert_sync(draft, "before", read)
            return
    match explicit_syncs(program, loop):
        case [early] if is_bare_sync(program, early):
            draft.delete(early)
    rest = body[index + 1 :]
    has_branch = any(isinstance(s, ast.If | ast.Break | ast.Continue | ast.Return) for s in rest)
    insert_sync(draft, "after", body[index] if has_branch or waits(program, rest) else body[-1])


def _before_reads(draft: Draft, loop: StepLoop) -> None:
    """A read before the step's sync runs a graph of its own; after a sync it is only a copy."""
    program = draft.program
    for read in (first_trailing_read(program, loop), first_plain_read(program, loop)):
        if read and not draft.changes and is_pending_before(program, read, loop):
            insert_sync(draft, "before", read)


def _before_pauses(draft: Draft, loop: StepLoop) -> None:
    """What runs only now and then, such as saving, should not run the step a second time."""
    program = draft.program
    for block in loop.body[last_work(program, loop.body, Work.DEVICE) + 1 :]:
        if isinstance(block, ast.If) and waits(program, block.body):
            is_synced = any(always_syncs(program, statement) for statement in block.body)
            if not is_synced and is_pending_before(program, block, loop):
                insert_sync(draft, "before", block.body[0])


def _before_loop(draft: Draft, loop: StepLoop) -> None:
    """A sum that starts as a pending zero would make the first step a graph of its own."""
    program, node = draft.program, draft.program.statement_of(loop.node)
    sums = (added for added, _ in additions(program) if program.is_within(added.statement, node))
    for total in filter(None, (accumulator(program, added.total, loop) for added in sums)):
        if total.region is node and program.called(total.value) == "torch.zeros":
            since = (
                s
                for s in program.after(program.statement_of(total.first))
                if start(s) < start(node)
            )
            if is_on_device(program, total.value) and not any(
                always_syncs(program, s) for s in since
            ):
                insert_sync(draft, "before", node)
