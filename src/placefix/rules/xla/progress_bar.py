"""Update a progress bar with device values every few steps, rather than at each."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from textwrap import dedent, indent

from placefix.analysis.training.loops import layers, step_loops
from placefix.analysis.training.program import Program, argument, constant, method_of
from placefix.analysis.training.reads import reads_in
from placefix.analysis.training.reports import BAR_METHODS
from placefix.analysis.training.variables import fresh_name, names_in
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling

_EVERY = 10


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        calls = (s for s in loop.body if isinstance(s, ast.Expr))
        updates = (s for s in calls if method_of(s.value) in BAR_METHODS)
        for update in updates:
            if isinstance(loop.node, ast.For) and any(reads_in(program, ast.walk(update))):
                draft = Draft(program, spelling, update)
                lines = f"{' ' * update.col_offset}{program.code(update)}".splitlines()
                code = indent(dedent("\n".join(lines)), "    ")
                draft.replace(update, f"if {_now_and_then(draft, loop.node)}:\n{code}")
                yield draft.finding(
                    "this bar waits for the device at every step", "update it every tenth step"
                )


def _now_and_then(draft: Draft, loop: ast.For) -> str:
    """A condition that holds on the first step and every few after it. It may add an index."""
    program = draft.program
    counters = [p for p in layers(program, loop.iter) if program.called(p) == "builtins.enumerate"]
    match loop.target, counters:
        case ast.Tuple([ast.Name(index), _]), [ast.Call() as counter]:
            return f"{index} % {_EVERY} == {int(constant(argument(counter, 1, 'start')) == 1)}"
    index = fresh_name(names_in(program, program.scope_of(loop)), "step", "batch_index")
    target = program.code(loop.target)
    is_bare = isinstance(loop.target, ast.Tuple) and not target.startswith("(")
    draft.replace(loop.target, f"{index}, ({target})" if is_bare else f"{index}, {target}")
    draft.wrap(loop.iter, "enumerate(", ")")
    return f"{index} % {_EVERY} == 0"
