"""Replace a per-device loader, which is empty after one pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.scopes import loads
from placefix.training.per_device import reused_loaders
from placefix.training.program import Program

NAME = "exhausted-loader"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for found in reused_loaders(program):
        call, receiver, parallel = found.call, found.receiver, found.parallel
        loader = parallel.args[0]
        draft, device = Draft(program, spelling, call), program.code(call.args[0])
        options = "".join(f", {program.code(k)}" for k in parallel.keywords if k.arg != "devices")
        start = draft.spell("pl.MpDeviceLoader(")
        if parallel is receiver:
            draft.keep(call, loader, start, f", {device}{options})")
        else:
            draft.replace(call, f"{start}{program.code(loader)}, {device}{options})")
            if isinstance(receiver, ast.Name) and len(loads(program, receiver)) == 1:
                draft.delete(program.statement_of(parallel))
        yield draft.finding(
            "this loader is made once, and is empty from the second epoch on",
            "use `MpDeviceLoader`, which starts again on each pass",
        )
