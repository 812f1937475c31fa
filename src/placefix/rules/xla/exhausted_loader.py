"""Replace a per-device loader, which is empty after one pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.loops import PL
from placefix.analysis.training.program import Program
from placefix.analysis.training.variables import assigned_to, definitions, loads, receiving
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, receiver in program.method_calls("per_device_loader"):
        made = [receiver] if isinstance(receiver, ast.Call) else definitions(program, receiver)
        match made:
            case [ast.Call(_, [loader, *_]) as parallel] if call.args:
                if program.called(parallel) != f"{PL}.ParallelLoader":
                    continue
            case _:
                continue
        if not _is_reused(program, call, parallel):
            continue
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


def _is_reused(program: Program, call: ast.Call, parallel: ast.Call) -> bool:
    """Whether it is used in a loop that does not make it anew."""
    target = assigned_to(program, call)
    if isinstance(target, ast.Attribute):
        return getattr(program.scope_of(call), "name", "") == "__init__"
    uses: list[ast.expr] = [*loads(program, target)] if isinstance(target, ast.Name) else [call]
    for use in uses:
        passed_on = (
            inner for parameter in receiving(program, use) for inner in loads(program, parameter)
        )
        uses += [inner for inner in passed_on if inner not in uses]
    return any(
        not program.is_within(parallel, loop) and any(program.is_within(use, s) for s in loop.body)
        for use in uses
        for loop in program.ancestors(use)
        if isinstance(loop, ast.For | ast.While)
    )
