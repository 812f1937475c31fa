"""Update a progress bar with device values every few steps, rather than at each."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, method_of
from placefix.semantic.scopes import fresh_name, names_in
from placefix.training.loops import layers, step_loops
from placefix.training.program import Program
from placefix.training.reports import BAR_METHODS
from placefix.training.syncs import has_reads

NAME = "progress-bar"
CONSEQUENCE = Consequence.SLOW

_EVERY = 10


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        calls = (s for s in loop.body if isinstance(s, ast.Expr))
        updates = (s for s in calls if method_of(s.value) in BAR_METHODS)
        for update in updates:
            if isinstance(loop.node, ast.For) and _shows_a_read(program, update):
                draft = Draft(program, spelling, update)
                draft.nest(update, f"if {_now_and_then(draft, loop.node)}:")
                yield draft.finding(
                    "this bar waits for the device at every step", "update it every tenth step"
                )


def _shows_a_read(program: Program, update: ast.stmt) -> bool:
    """Also by way of a variable, a list or a meter that the step has just given one."""
    fed: set[str] = set()
    for statement in (*program.before(update), update):
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if has_reads(program, [statement]) or not fed.isdisjoint(name.id for name in names):
            if statement is update:
                return True
            fed.update(name.id for name in names if _is_filled(program, name))
    return False


def _is_filled(program: Program, name: ast.Name) -> bool:
    parent = program.parent[name]
    is_receiver = method_of(program.parent[parent]) in ("append", "extend", "update", "add")
    is_target = ast.Store in (type(name.ctx), type(getattr(parent, "ctx", None)))
    return is_target or (is_receiver and isinstance(parent, ast.Attribute))


def _now_and_then(draft: Draft, loop: ast.For) -> str:
    """A condition that holds on the first step and every few after it. It may add an index."""
    program = draft.program
    counters = [p for p in layers(program, loop.iter) if program.called(p) == "builtins.enumerate"]
    match loop.target, counters:
        case ast.Tuple([ast.Name(index), _]), [ast.Call() as counter]:
            return f"{index} % {_EVERY} == {int(constant(argument(counter, 1, 'start')) == 1)}"
    *_, source = layers(program, loop.iter)
    is_counted = program.called(source) in ("builtins.range", "tqdm.trange", "tqdm.auto.trange")
    if is_counted and len(getattr(source, "args", ())) == 1 and isinstance(loop.target, ast.Name):
        return f"{loop.target.id} % {_EVERY} == 0"
    index = fresh_name(names_in(program, program.scope_of(loop)), "step", "batch_index")
    target = program.code(loop.target)
    is_bare = isinstance(loop.target, ast.Tuple) and not target.startswith("(")
    draft.replace(loop.target, f"{index}, ({target})" if is_bare else f"{index}, {target}")
    draft.wrap(loop.iter, "enumerate(", ")")
    return f"{index} % {_EVERY} == 0"
