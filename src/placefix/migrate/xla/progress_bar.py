"""Update a progress bar with device values every few steps, rather than at each."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.semantic.scopes import fresh_name, names_in
from placefix.training.loops import layers, step_loops
from placefix.training.program import Program
from placefix.training.reports import bar_updates

NAME = "progress-bar"
CONSEQUENCE = Consequence.SLOW

_EVERY = 10


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if isinstance(loop.node, ast.For):
            for update in bar_updates(program, loop):
                draft = Draft(program, spelling, update)
                index, first = _counter(draft, loop.node)
                draft.nest(update, f"if {index} % {_EVERY} == {first}:")
                yield draft.finding(
                    "this bar waits for the device at every step", "update it every tenth step"
                )


def _counter(draft: Draft, loop: ast.For) -> tuple[str, int]:
    """The variable that counts the steps, which is added if need be, and its first value."""
    program = draft.program
    parts = {program.called(part): part for part in layers(program, loop.iter)}
    *_, numbers = layers(program, loop.iter)
    source = program.called(numbers)
    match loop.target, parts.get("builtins.enumerate"), numbers:
        case ast.Tuple([ast.Name(index), _]), ast.Call() as counter, _:
            return index, int(constant(argument(counter, 1, "start")) == 1)
        case ast.Name(index), _, ast.Call(_, [_]) if source in (
            "builtins.range",
            "tqdm.trange",
            "tqdm.auto.trange",
        ):
            return index, 0
    index = fresh_name(
        names_in(program, program.scope_of(loop)), "step", "batch_index", "batch_number"
    )
    target = program.code(loop.target)
    is_bare = isinstance(loop.target, ast.Tuple) and not target.startswith("(")
    draft.replace(loop.target, f"{index}, ({target})" if is_bare else f"{index}, {target}")
    draft.wrap(loop.iter, "enumerate(", ")")
    return index, 0
