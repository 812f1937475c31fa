"""Functions that train one step, where no loop that could sync is seen to call them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.training.devices import files_with_a_device
from placefix.training.loops import loops_running, own_nodes, own_work, step_loops
from placefix.training.program import Program
from placefix.training.work import Work, optimizer_steps


@remembered
def uncalled_steps(program: Program) -> dict[ast.FunctionDef, ast.AST]:
    """Each of them, and its optimizer's step."""
    found: dict[ast.FunctionDef, ast.AST] = {}
    for step in optimizer_steps(program):
        function, loops = program.scope_of(step), loops_running(program, step)
        if loops and all(loop.body or loop.is_wrapped for loop in loops):
            continue
        if (
            isinstance(function, ast.FunctionDef)
            and Work.TRAINING in own_work(program, function.body)
            and program.file_of(step) in files_with_a_device(program)
        ):
            found.setdefault(function, step)
    return found


def is_in_a_step(program: Program, node: ast.AST) -> bool:
    """Whether a step loop runs it, or one of those functions."""
    return bool(loops_running(program, node)) or node in _run_by_uncalled_steps(program)


@remembered
def _run_by_uncalled_steps(program: Program) -> set[ast.AST]:
    return set(
        own_nodes(program, (s for function in uncalled_steps(program) for s in function.body))
    )


def step_bodies(program: Program) -> Iterator[list[ast.stmt]]:
    """The statements of each step, whether it is a loop's or one of those functions."""
    yield from (loop.body for loop in step_loops(program) if loop.body)
    yield from (function.body for function in uncalled_steps(program))
