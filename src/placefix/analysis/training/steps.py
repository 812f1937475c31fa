"""What comes before an optimizer's step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.loops import LOOPS
from placefix.analysis.training.program import Program
from placefix.analysis.training.work import Work, work_in


def _since_backward(program: Program, step: ast.AST) -> Iterator[tuple[ast.stmt, Work]]:
    """The statements between the backward pass and a step, last first."""
    for outer in (step, *program.enclosing(step)):
        if isinstance(outer, LOOPS):
            return
        for earlier in reversed(program.before(outer)) if isinstance(outer, ast.stmt) else ():
            work = work_in(program, [earlier])
            if work & Work.BACKWARD:
                return
            yield earlier, work


def is_reduced(program: Program, step: ast.AST) -> bool:
    return any(work & Work.REDUCE for _, work in _since_backward(program, step))


def clip_before(program: Program, step: ast.AST) -> ast.stmt | None:
    """The first statement that clips the gradients of this step, unless they were reduced."""
    clips = [statement for statement, work in _since_backward(program, step) if work & Work.CLIP]
    return clips[-1] if clips and not is_reduced(program, step) else None
