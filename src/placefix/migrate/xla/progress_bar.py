"""Show device values in a progress bar or a status line every few steps, not at each."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.semantic.scopes import fresh_name, names_in
from placefix.training.captures import has_fixed_length
from placefix.training.loops import layers, step_loops
from placefix.training.program import Program
from placefix.training.reports import bar_updates, is_bar_update

NAME = "progress-bar"
CONSEQUENCE = Consequence.SLOW

_EVERY = 10


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if isinstance(loop.node, ast.For):
            for update in bar_updates(program, loop):
                draft = Draft(program, spelling, update)
                index, first = _counter(draft, loop.node)
                test = f"{index} % {_EVERY} == {first}"
                if not is_bar_update(update):
                    # The last line stays on the screen, and may be the one that ends in a newline.
                    if not (length := _length(program, loop.node, loop.is_wrapped)):
                        continue
                    test += f" or {index} == {length}{'' if first else ' - 1'}"
                draft.nest(update, f"if {test}:")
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


def _length(program: Program, loop: ast.For, is_wrapped: bool) -> str | None:
    """Code for the number of steps."""
    *_, source = layers(program, loop.iter)
    if is_wrapped and isinstance(source, ast.Call) and source.args:
        source = source.args[0]
    match source:
        case ast.Name() | ast.Attribute() if has_fixed_length(program, source):
            return f"len({program.code(source)})"
        case ast.Call(_, [ast.Name() | ast.Attribute() | ast.Constant() as count]) if (
            program.called(source) == "builtins.range"
        ):
            return program.code(count)
    return None
