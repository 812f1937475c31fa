"""Print and log from step closures, which run once the step's values exist."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import block, captured_values, copies
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import claim_name
from placefix.training.closures import Closure, closures
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.reports import is_bar_update
from placefix.training.syncs import runs_at_every_step

NAME = "step-closure"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if found := closures(program, loop):
            draft = Draft(program, spelling, found[0].statements[0])
            for closure in found:
                _defer(draft, closure)
            yield draft.finding(
                "this report waits for the device in mid-step", "use a step closure"
            )


def _defer(draft: Draft, closure: Closure) -> None:
    program, (first, *others) = draft.program, closure.statements
    verb = "show_progress" if is_bar_update(first) else "report"
    subjects = [*closure.tensors, *closure.captured, "step", "again"]
    names = (verb, *(f"{verb}_{subject}" for subject in subjects))
    name = claim_name(program, program.scope_of(closure.anchor), *names)
    header = f"def {name}({', '.join(closure.captured)}):"
    tensors = {name: closure.captured[name].value for name in closure.tensors}
    loops = [n for n in program.enclosing(first) if isinstance(n, ast.For)][:1]
    is_frequent = runs_at_every_step(program, first) or loops not in ([], [closure.loop.node])
    if len(tensors) > 1 and is_frequent and not is_bar_update(first):
        header += f"\n    {copies(draft, tensors)}"
    draft.insert("before", closure.anchor, block(header, closure))
    given = captured_values(closure)
    draft.replace(first, draft.spell("xm.add_step_closure({}, args={})", name, given, near=first))
    for other in others:
        draft.delete(other)
