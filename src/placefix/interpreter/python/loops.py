"""Loops and comprehensions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from placefix.interpreter.definitions import Variables
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join, join_all, join_variables, or_unbound
from placefix.interpreter.objects import Loader, Model, place_of
from placefix.interpreter.operations import conditional_moves, groups
from placefix.interpreter.operations.containers import builtin_made_by, inserted, share_new_keys
from placefix.interpreter.operations.departures import Loop, departures_since, left_on_host
from placefix.interpreter.operations.iteration import item_of
from placefix.interpreter.origins import Argument, data_of, origins_in
from placefix.interpreter.places import is_chosen, is_on_host
from placefix.interpreter.proofs import is_blank, narrowed, one_of
from placefix.interpreter.python.conditions import truth, value_held
from placefix.interpreter.python.names import assign, library_name
from placefix.interpreter.python.narrowing import narrow
from placefix.interpreter.values import (
    FIRST_COUNT,
    NONE,
    Constant,
    Container,
    IterableWrapper,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    is_certain,
    other_type,
)
from placefix.semantic.definitions import may_end_early, names_read, names_tested
from placefix.semantic.nodes import constant, is_path

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

_MOST_UNROLLED = 12


def run_for(frame: Frame, node: ast.For | ast.AsyncFor) -> None:
    source = frame.evaluate(node.iter)
    with frame.in_loop(node.target, node.iter, source) as loop, _arguments_apart(frame, source):
        loop.is_filtered = frame.run.is_program and may_end_early(node.body)
        loop.is_optional = _is_up_to_a_setting(frame, node.iter, source)
        _run_passes(frame, node, source)
    frame.execute(node.orelse)


@contextmanager
def _arguments_apart(frame: Frame, source: Value) -> Iterator[None]:
    """A caller may give None, or a number, for what only a loop without passes uses."""
    arguments = frame.notes.unknown_arguments
    is_up_to_the_caller = source in arguments or isinstance(source, Model)
    given = {
        name: value
        for name, value in (frame.variables.items() if arguments else ())
        if name in frame.notes.optional_parameters or (is_up_to_the_caller and value in arguments)
    }
    copies = {name: one_of(value) for name, value in given.items() if is_blank(value)}
    frame.variables |= copies
    yield
    for name, copy in copies.items():
        if isinstance(original := given[name], Unknown) and isinstance(copy, Unknown):
            original.is_indexed |= copy.is_indexed  # which is a hint, and no proof
        if frame.variables.get(name) is copy:
            frame.variables[name] = original


def _run_passes(frame: Frame, node: ast.For | ast.AsyncFor, source: Value) -> None:
    item = item_of(frame, source, node.iter)
    targets = node.target.elts if isinstance(node.target, ast.Tuple) else [node.target]
    frame.notes.loop_variables += tuple(one.id for one in targets if isinstance(one, ast.Name))
    counter = _guarding_counter(frame, node)

    def run_once() -> None:
        frame.statement = node
        assign(frame, node.target, item, None)
        if counter and not frame.mode.is_repeating:
            frame.variables[counter] = FIRST_COUNT
        frame.execute(node.body)

    _repeat(frame, node, run_once, is_first_pass_special=counter is not None)
    if isinstance(source, Sequence) and isinstance(item, Mapping):
        share_new_keys(item, source)


def _guarding_counter(frame: Frame, node: ast.For | ast.AsyncFor) -> str | None:
    """The `i` of an `if i > 0:`, which may keep a host placeholder from ever being used."""
    match node.target, node.iter:
        case ast.Name(name), ast.Call(function, [_] | [ast.Constant(0), *_]):
            counts_from_zero = library_name(frame, function) == "builtins.range"
        case ast.Tuple([ast.Name(name), _]), ast.Call(function, [_], []):
            counts_from_zero = library_name(frame, function) == "builtins.enumerate"
        case _:
            return None
    if frame.machine.is_exhaustive or not counts_from_zero:
        return None
    has_host_tensor = any(map(_holds_host_tensor, frame.variables.values()))
    return name if has_host_tensor and name in names_tested(node.body) else None


def run_while(frame: Frame, node: ast.While) -> None:
    def run_once() -> None:
        frame.statement = node
        truth(frame.evaluate(node.test))
        frame.execute(node.body)

    with frame.in_loop(node.test, node.test, NONE):
        _repeat(frame, node, run_once)
    frame.execute(node.orelse)


def _repeat(
    frame: Frame, loop: Loop, run_once: Callable[[], None], is_first_pass_special: bool = False
) -> None:
    """Run a loop body, and again if the first pass leaves something for the second to find."""
    exits, branch, mode = frame.exits, frame.branch, frame.mode
    before, outer_jumps, returns = dict(frame.variables), exits.jumps, len(exits.returns)

    def one_pass() -> bool:
        exits.jumps, retypings = [], frame.state.retypings
        run_once()
        for state in exits.jumps:
            if frame.is_live:
                join_variables(frame.variables, frame.branch, state, branch)
            else:
                frame.variables, frame.is_live = state, True
        if not frame.is_live:
            frame.variables, frame.is_live = dict(before), True
        frame.branch, frame.mode = branch, mode
        # What the body alone binds is missing on its first pass, and if it never runs.
        for name, value in frame.variables.items():
            if name not in before and isinstance(value, Placed):
                frame.variables[name] = or_unbound(value)
        return _carry_over(frame, before) or frame.state.retypings > retypings

    away = set(frame.state.departures)
    has_news = one_pass() or is_first_pass_special
    departed = departures_since(frame, away)
    if departed or (has_news and not mode.is_repeating):
        frame.mode = mode._replace(is_repeating=True)
        with left_on_host(frame, loop, departed):
            one_pass()
    exits.jumps = outer_jumps
    running = frame.state.loops[-1]
    if frame.checks_a_program and _may_have_no_passes(loop, running.source):
        conditional_moves.leave_loop(frame, running, before)
    if len(exits.returns) > returns:
        frame.branch = (*branch, id(loop))


def _is_up_to_a_setting(frame: Frame, iterable: ast.expr, source: Value) -> bool:
    """As `range(depth)` is, unlike a loop over a list of sizes whose two ends are written out."""
    match iterable:
        case ast.Call(ast.Name("range"), [count]) if is_path(count) or constant(count):
            return not (constant(count) or constant_of(value_held(frame, count)))
    if isinstance(source, Sequence) and source.items:
        return False
    lists = (one for one in map(frame.variables.get, names_read(iterable)) if type(one) is Sequence)
    return not any(len(one.items or ()) > 1 or len(one.appended) > 2 for one in lists)


def _may_have_no_passes(loop: Loop, source: Value) -> bool:
    """A loader is taken not to be empty."""
    match loop:
        case ast.While(test):
            return not constant(test)
        case ast.For(iter=ast.Call(ast.Name("range"), [ast.Constant(count)])):
            return not count
    while isinstance(source, IterableWrapper) and source.sources:
        source = source.sources[0]
    return not isinstance(source, Loader) and not (isinstance(source, Sequence) and source.items)


def _carry_over(frame: Frame, before: Variables) -> bool:
    """Merge the state from before the loop, and say whether another pass could find more."""
    could_find_more = False
    for name, old in before.items():
        new = frame.variables.get(name, old)
        if new is old:
            continue
        # A value that the loop takes off the host, or to it, is gone: loops are taken to run.
        is_alike = all(type(one) is Tensor and is_on_host(one.place) for one in (old, new))
        is_sent_back = is_chosen(place_of(old)) and is_certain(new) and is_on_host(place_of(new))
        is_sent_back |= frame.notes.leaves_device and type(new) is Tensor and not new.place
        if not is_sent_back and (is_alike or not _holds_host_tensor(old)):
            frame.variables[name] = join(narrowed(old, frame.branch), narrowed(new, frame.branch))
        elif type(old) is Tensor and type(new) is Tensor and is_chosen(new.place):
            for origin in data_of(old.place):
                # What came out of a caller's dict, say, is still in there.
                is_own = origin.context is frame.context or isinstance(origin, Argument)
                origin.usage.is_replaced |= is_own or origin.usage.has_failed
                could_find_more = True
        is_flag = frame.run.is_program and type(constant_of(old)) is bool
        could_find_more |= is_chosen(place_of(old)) and is_certain(old) and is_blank(new)
        could_find_more |= old is NONE or is_flag or _holds_host_tensor(new)
        could_find_more |= frame.machine.is_exhaustive or other_type(new) is not other_type(old)
    return could_find_more


def _holds_host_tensor(value: Value) -> bool:
    return any(origins_in(value))


def evaluate_comprehension(frame: Frame, node: Comprehension) -> Value:
    first = node.generators[0]
    source = frame.evaluate(first.iter)
    with frame.in_loop(first.target, first.iter, source) as loop, _arguments_apart(frame, source):
        loop.is_filtered = any(generator.ifs for generator in node.generators)
        loop.is_optional = loop.is_filtered or _is_up_to_a_setting(frame, first.iter, source)
        made = _comprehend(frame, node, source)
    if isinstance(made, Sequence):
        made.is_lazy = isinstance(node, ast.GeneratorExp)
        made.is_subset = loop.is_filtered or (isinstance(source, Sequence) and source.is_subset)
    return made


def _comprehend(frame: Frame, node: Comprehension, source: Value) -> Container:
    outer, branch = frame.variables, frame.branch
    frame.variables = dict(outer)
    first, *others = node.generators
    items = source.items if isinstance(source, Sequence) else None
    is_exact = bool(items and len(items) <= _MOST_UNROLLED and not others)
    results: list[tuple[Value, Value]] = []
    for item in items if items and is_exact else [item_of(frame, source, first.iter)]:
        frame.branch = branch
        if is_exact:
            groups.note_item(frame, item, first.iter, is_of_subset=False)
        for generator in node.generators:
            if generator is not first:
                item = item_of(frame, frame.evaluate(generator.iter), generator.iter)
            assign(frame, generator.target, item, None)
            for test in generator.ifs:
                frame.evaluate(test)
                frame.branch = (*frame.branch, id(test))
                narrow(frame, test, True)
        key = frame.evaluate(node.key) if isinstance(node, ast.DictComp) else NONE
        part = node.value if isinstance(node, ast.DictComp) else node.elt
        results.append((key, inserted(frame, narrowed(frame.evaluate(part), frame.branch), part)))
    frame.variables, frame.branch = outer, branch
    made = _collected(node, results, is_exact=is_exact and not first.ifs)
    made.builtin = builtin_made_by(node)
    return made


def _collected(
    node: Comprehension, results: list[tuple[Value, Value]], *, is_exact: bool
) -> Container:
    values = [value for _, value in results]
    if isinstance(node, ast.DictComp):
        named = {key.value: value for key, value in results if isinstance(key, Constant)}
        return Mapping(named) if len(named) == len(results) else Mapping({}, join_all(values))
    if is_exact:
        return Sequence(values, is_list=True)
    return Sequence(None, join_all(values), is_list=True)
