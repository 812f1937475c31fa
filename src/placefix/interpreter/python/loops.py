"""Loops and comprehensions."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame, Variables
from placefix.interpreter.joins import join, join_all, join_variables
from placefix.interpreter.library import containers, iteration
from placefix.interpreter.places import has_origins
from placefix.interpreter.proofs import settled
from placefix.interpreter.python import assignments, branches, expressions, statements
from placefix.interpreter.values import (
    FIRST_COUNT,
    NONE,
    Constant,
    Mapping,
    Placed,
    Sequence,
    Value,
)

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

_MOST_UNROLLED = 12


def run_for(frame: Frame, node: ast.For | ast.AsyncFor) -> None:
    item = iteration.item_of(frame, expressions.evaluate(frame, node.iter), node.iter)
    targets = getattr(node.target, "elts", [node.target])
    frame.loop_names += tuple(target.id for target in targets if type(target) is ast.Name)
    counter = _counter_that_guards(frame, node)

    def run_once() -> None:
        frame.statement = node
        assignments.assign(frame, node.target, item, None)
        if counter and not frame.is_repeating:
            frame.variables[counter] = FIRST_COUNT
        statements.run_block(frame, node.body)

    _repeat(frame, run_once, is_first_pass_special=counter is not None)
    statements.run_block(frame, node.orelse)


def _counter_that_guards(frame: Frame, node: ast.For | ast.AsyncFor) -> str | None:
    """The `i` of an `if i > 0:`, which may keep a host placeholder from ever being used."""
    match node.target, node.iter:
        case (ast.Name(name), ast.Call(ast.Name("range"), [_])) | (
            ast.Tuple([ast.Name(name), _]),
            ast.Call(ast.Name("enumerate"), [_], []),
        ) if frame.run.trace is None and any(map(_holds_host_tensor, frame.variables.values())):
            is_tested = re.search(rf"if {name} *(==|!=|>) *0\b", frame.file.code(node))
            return name if is_tested else None
    return None


def run_while(frame: Frame, node: ast.While) -> None:
    def run_once() -> None:
        frame.statement = node
        branches.truth(expressions.evaluate(frame, node.test))
        statements.run_block(frame, node.body)

    _repeat(frame, run_once)
    statements.run_block(frame, node.orelse)


def _repeat(
    frame: Frame, run_once: Callable[[], None], is_first_pass_special: bool = False
) -> None:
    """Run a loop body, and again if the first pass leaves something for the second to find."""
    outer_exits, block, was_muted = frame.exits, frame.block, frame.is_muted
    before, returns = dict(frame.variables), len(frame.returned)

    def one_pass() -> bool:
        frame.exits = []
        run_once()
        for state in frame.exits:
            if frame.is_live:
                join_variables(frame.variables, frame.block, state, block)
            else:
                frame.variables, frame.is_live = state, True
        if not frame.is_live:
            frame.variables, frame.is_live = dict(before), True
        frame.block, frame.is_muted = block, was_muted
        # What the body alone binds is missing on its first pass, and if it never runs.
        new = {name: frame.variables[name] for name in frame.variables.keys() - before.keys()}
        placed: Variables = {k: value for k, value in new.items() if isinstance(value, Placed)}
        frame.variables.update(join_variables(placed, block, {}, block))
        return _carry_over(frame, before)

    if (one_pass() or is_first_pass_special) and not frame.is_repeating:
        frame.is_repeating = True
        one_pass()
        frame.is_repeating = False
    frame.exits = outer_exits
    if len(frame.returned) > returns:
        frame.block = (*block, id(run_once))


def _carry_over(frame: Frame, before: Variables) -> bool:
    """Merge the state from before the loop, and say whether another pass could tell more."""
    is_telling = False
    for name, old in before.items():
        new = frame.variables.get(name, old)
        if new is old:
            continue
        # A host placeholder that the loop replaces is gone: loops are taken to run at least once.
        if not _holds_host_tensor(old):
            frame.variables[name] = join(settled(old, frame.block), settled(new, frame.block))
        is_telling |= old is NONE or frame.run.trace is not None or _holds_host_tensor(new)
        is_telling |= type(old) is Constant and frame.run.is_program and type(old.value) is bool
    return is_telling


def _holds_host_tensor(value: Value) -> bool:
    return any(isinstance(leaf, Placed) and has_origins(leaf.place) for leaf in leaves(value))


def evaluate_comprehension(frame: Frame, node: Comprehension) -> Value:
    outer, block = frame.variables, frame.block
    frame.variables = dict(outer)
    first, *others = node.generators
    source = expressions.evaluate(frame, first.iter)
    items = source.items if type(source) is Sequence else None
    is_exact = bool(items and len(items) <= _MOST_UNROLLED and not others)
    results: list[tuple[Value, Value]] = []
    for item in items if items and is_exact else [iteration.item_of(frame, source, first.iter)]:
        frame.block = block
        for generator in node.generators:
            if generator is not first:
                inner = expressions.evaluate(frame, generator.iter)
                item = iteration.item_of(frame, inner, generator.iter)
            assignments.assign(frame, generator.target, item, None)
            for test in generator.ifs:
                expressions.evaluate(frame, test)
                frame.block = (*frame.block, id(test))
                branches.narrow(frame, test, True)
        is_dict = isinstance(node, ast.DictComp)
        part = node.value if isinstance(node, ast.DictComp) else node.elt
        key = expressions.evaluate(frame, node.key) if isinstance(node, ast.DictComp) else NONE
        value = settled(expressions.evaluate(frame, part), frame.block)
        results.append((key, containers.entered(frame, value, part)))
    frame.variables, frame.block = outer, block
    values = [value for _, value in results]
    if is_dict:
        named = {key.value: value for key, value in results if type(key) is Constant}
        return Mapping(named) if len(named) == len(results) else Mapping({}, join_all(values))
    if is_exact and not first.ifs:
        return Sequence(values, is_list=True)
    return Sequence(None, join_all(values), is_list=True)
