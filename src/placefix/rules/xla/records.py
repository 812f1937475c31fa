"""Record each step's numbers after the loop, from one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.closures import Closure
from placefix.analysis.training.program import Program
from placefix.analysis.training.records import records
from placefix.analysis.training.variables import claim_name
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_NAMES = ("record", "pending")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for record in records(program):
        statement, loop = record.statement, record.loop.node
        closure = Closure(program, record.loop, [statement], outlives_step=True)
        if not isinstance(loop, ast.stmt) or not closure.split():
            continue
        function, pending = (claim_name(program, program.scope_of(loop), w) for w in _NAMES)

        draft = Draft(program, spelling, statement)
        draft.insert("before", closure.anchor, closure.definition(function))
        draft.insert("before", loop, f"{pending} = []")
        draft.replace(statement, f"{pending}.append({closure.given})")
        replay = draft.spell("replay({}, {})", function, pending)
        for place in record.interruptions:
            draft.insert("before", place, replay)
        draft.insert("after", loop, replay)
        yield draft.finding(
            "this waits for the device at every step", "keep the tensors, and record them later"
        )
