"""Whether gradients are clipped and reduced before an optimizer's step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument, constant
from placefix.training.loops import LOOPS
from placefix.training.program import Program
from placefix.training.scripts import LAUNCHERS
from placefix.training.work import Work, work_in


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


@remembered
def has_unlinked_replicas(program: Program) -> bool:
    """Whether it is launched on several devices, with nothing else to reduce its gradients."""
    reducers = ("torch.nn.parallel.DistributedDataParallel", "torch_xla.runtime.use_spmd")
    is_linked = any(
        program.called(call) in reducers or "Sharded" in program.called(call)
        for call in program.every(ast.Call)
    )
    options = ("nprocs", "debug_single_process")
    return not is_linked and any(
        all(constant(argument(call, None, name)) != 1 for name in options)
        for call in program.calls(*LAUNCHERS)
    )
