"""Feed each step loop through `MpDeviceLoader`, which prefetches and syncs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Loader
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import reaching
from placefix.semantic.scopes import loads
from placefix.training.anchors import is_ready
from placefix.training.batches import BatchUses
from placefix.training.devices import has_cpu_switch
from placefix.training.loops import header, is_progress_bar, layers, step_loops
from placefix.training.program import Program
from placefix.training.syncs import explicit_syncs

NAME = "device-loader"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        clause = header(loop.node)
        if loop.is_wrapped or clause is None or explicit_syncs(program, loop):
            continue
        *outer, loader = layers(program, clause.iter)
        uses = BatchUses(program, loop)
        if set(map(type, program.values(loader))) != {Loader} or not uses.allow_wrapping():
            continue
        if any(_is_iterated_elsewhere(program, part) for part in outer):
            continue
        statement, draft = program.statement_of(loader), Draft(program, spelling, loader)
        scope = program.scope_of(loader)
        own = (d for d in uses.devices if program.scope_of(d) is scope)
        ready = next((d for d in own if is_ready(program, d, statement)), None)
        device = program.code(ready) if ready else draft.device()
        if not has_cpu_switch(program):
            draft.wrap(loader, draft.spell("pl.MpDeviceLoader("), f", {device})")
        elif program.parent[loader] in outer and is_progress_bar(
            program.called(program.parent[loader])
        ):
            continue  # a generator would cost the bar its total
        else:
            draft.wrap(loader, draft.spell("device_batches("), f", {device})")
        yield draft.finding(
            "nothing ends this loop's steps", "wrap the loader where it is iterated"
        )


def _is_iterated_elsewhere(program: Program, part: ast.expr) -> bool:
    """Whether a variable such as `bar` has other uses than this loop and its own methods."""
    if not isinstance(part, ast.Name):
        return False
    uses = loads(program, part)
    others = (
        use for use in uses if use is not part and reaching(program, use) == reaching(program, part)
    )
    return not all(isinstance(program.parent[use], ast.Attribute) for use in others)
