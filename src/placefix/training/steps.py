"""Whether gradients are clipped and reduced before an optimizer's step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument, attribute_name, constant
from placefix.training.loops import LOOPS
from placefix.training.program import Program
from placefix.training.replicas import replicated_files
from placefix.training.scripts import LAUNCHERS
from placefix.training.work import Work, reach, work_in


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
    clips = [
        statement
        for statement, work in _since_backward(program, step)
        if work & Work.CLIP or _needs_averaged_gradients(program, statement)
    ]
    return clips[-1] if clips and not is_reduced(program, step) else None


def _needs_averaged_gradients(program: Program, statement: ast.stmt) -> bool:
    """DDP averages in the backward pass, so code that clips or logs by hand sees the average."""
    if program.file_of(statement) not in replicated_files(program):
        return False
    is_reduction = Work.COLLECTIVE in work_in(program, [statement])
    return not is_reduction and "grad" in map(attribute_name, reach(program, [statement]))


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
