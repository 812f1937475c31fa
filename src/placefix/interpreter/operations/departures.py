"""Models that a loop sends to the host, to save them, and does not bring back.

A `.cpu()` in a branch leaves a model's place unknown, since a later branch may undo it. By the end
of the pass, none has.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Literal

from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import LeftOnHost, Model, RunningLoop, WayBack
from placefix.interpreter.observations import Departure
from placefix.interpreter.operations.models import relocate
from placefix.interpreter.proofs import is_within
from placefix.semantic.conditions import gives_up
from placefix.semantic.definitions import is_changed_by, names_bound, names_read
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import is_path, without_not

Loop = ast.For | ast.AsyncFor | ast.While


def departures_since(frame: Frame, earlier: Set[Model]) -> dict[Model, Departure]:
    """Those of the pass that has just ended. One that saves nothing may be meant to last."""
    return {
        model: departure
        for model, departure in frame.state.departures.items()
        if model not in earlier and departure.saved_at and not _ends_the_loop(frame, departure)
    }


def _ends_the_loop(frame: Frame, departure: Departure) -> bool:
    there = departure.snapshot
    syntax = there.context.module.source.model
    last = syntax.block_of(there.statement)[-1]
    is_leaving = there.context is frame.context and isinstance(last, ast.Break | ast.Return)
    tests = (one.test for one in syntax.enclosing(there.statement) if isinstance(one, ast.If))
    flags = _exit_tests(syntax, last) if isinstance(syntax.parent[last], ast.If) else ()
    is_leaving |= any(is_changed_by(syntax.block_of(last), flag) for flag in flags)
    return is_leaving or gives_up(syntax, last) or any(_picks_one_pass(frame, t) for t in tests)


def _exit_tests(syntax: SemanticModel, statement: ast.stmt) -> Iterator[ast.expr]:
    """What ends the loops around it: the `done` of `while not done` or `if done: break`."""
    for loop in (one for one in syntax.enclosing(statement) if isinstance(one, Loop)):
        forks = (one for one in loop.body if isinstance(one, ast.If))
        tests = [one.test for one in forks if isinstance(one.body[-1], ast.Break)]
        tests += [loop.test] if isinstance(loop, ast.While) else []
        yield from (test for test in tests if is_path(without_not(test)[0]))


def _counters(loop: RunningLoop) -> set[str]:
    """The variables of a `for`, or those in the test of a `while`."""
    return {*names_bound(loop.target), *names_read(loop.target)}


def _picks_one_pass(frame: Frame, test: ast.expr) -> bool:
    """`epoch == epochs - 1`, which unlike `epoch % 10 == 0` most likely picks the last."""
    match test:
        case ast.Compare(left, [ast.Eq() | ast.GtE()], [right]):
            is_periodic = any(isinstance(n, ast.Mod) for s in (left, right) for n in ast.walk(s))
            counters = (name for loop in frame.state.loops for name in _counters(loop))
            counts_passes = not set(counters).isdisjoint(names_read(test))
            return counts_passes and not is_periodic
    return False


@contextmanager
def left_on_host(frame: Frame, loop: Loop, departures: dict[Model, Departure]) -> Iterator[None]:
    """The next pass, and what follows the loop, find these models on the host."""
    frame.state.one_way |= {one.call for one in departures.values()}
    frame.statement = loop
    _leave_on_host(frame, departures, "before", loop.body[0])
    yield
    frame.statement = loop
    _leave_on_host(frame, departures, "after", loop)


def note_save(frame: Frame) -> None:
    for model, departure in [*frame.state.departures.items()]:
        if departure.saved_at is None and is_within(frame.branch, departure.snapshot.branch):
            saved = frame.state.departures[model] = departure._replace(saved_at=frame.snapshot())
            if departure.call in frame.state.one_way:  # so the rest of this pass finds it there too
                _leave_on_host(frame, {model: saved}, "after", frame.statement)


def _leave_on_host(
    frame: Frame,
    departures: dict[Model, Departure],
    side: Literal["before", "after"],
    neighbour: ast.stmt,
) -> None:
    for model, (call, there, home, _) in departures.items():
        way_back = WayBack(frame.snapshot(), side, neighbour)
        origin = LeftOnHost(call, there, model=model, home=home, way_back=way_back)
        relocate(frame, model, (origin,), call)
    frame.state.departures |= departures  # for the loops around this one
