"""Do a step's bookkeeping after the loop, from one transfer."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.program import Program
from placefix.training.syncs import is_pending_before
from placefix.training.tails import tails

NAME = "bookkeeping"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for tail in tails(program):
        loop, (*others, last) = program.statement_of(tail.loop.node), tail.statements
        draft = Draft(program, spelling, tail.statements[0])
        pending = claim_name(program, program.scope_of(loop), "pending")
        draft.insert("before", loop, f"{pending} = []")
        for statement in others:
            draft.delete(statement)
        draft.replace(last, f"{pending}.append({tail.given})")
        names = ", ".join(tail.arguments)
        target = names if len(tail.arguments) > 1 else f"({names},)"
        header = draft.spell("for {} in drain({}):", target, pending)
        catch_up = "\n    ".join([header, *tail.lines()])
        for place in tail.interruptions:
            if tail.loop.is_wrapped and is_pending_before(program, place, tail.loop):
                draft.insert("before", place, draft.spell("torch_xla.sync()"))
            draft.insert("before", place, catch_up)
        draft.insert("after", loop, catch_up)
        yield draft.finding(
            "this waits for the device at every step", "keep the tensors, and go through them later"
        )
