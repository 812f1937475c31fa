"""Report the reads that a loop still waits for at every step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import StepLoop, loops_running
from placefix.training.program import Program
from placefix.training.reads import reads
from placefix.training.uses import can_wait

NAME = "reads-left"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for read in reads(program).values():
        if not any(
            _runs_always(program, read.node, loop) for loop in loops_running(program, read.node)
        ):
            continue
        if read.form not in ("number", "truth") or can_wait(program, read.node):
            reason = "postponing it could not be shown to keep the program's meaning"
            help = "keep the tensor, and read it after the loop or in `xm.add_step_closure`"
        else:
            reason = "the program needs its value at once"
            help = "if it can wait, read it every few steps, or decide with `torch.where`"
        yield advice(program, read.node, f"this read stays in every step: {reason}", help)


def _runs_always(program: Program, node: ast.AST, loop: StepLoop, depth: int = 0) -> bool:
    if program.is_within(node, loop.node):
        return not _is_occasional(program, node, loop.node)
    scope = program.scope_of(node)
    callers = (call for call in program.callers(scope) if loop in loops_running(program, call))
    return not _is_occasional(program, node, scope) and any(
        depth < 6 and _runs_always(program, call, loop, depth + 1) for call in callers
    )


def _is_occasional(program: Program, node: ast.AST, outer: ast.AST) -> bool:
    guards = (n for n in program.enclosing(node) if isinstance(n, ast.If) and not n.orelse)
    return any(program.is_within(n, outer) and not program.is_within(node, n.test) for n in guards)
