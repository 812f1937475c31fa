"""Which calls are followed with their real arguments.

The others are answered from summaries, which keeps the time linear in the size of the code.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame, RunState
from placefix.interpreter.objects import Instance, Loader, Model
from placefix.interpreter.places import is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.values import Constant, Placed, Plain, Value
from placefix.model.blind_spot import Obstacle
from placefix.semantic.signatures import all_parameters


class _Limits(NamedTuple):
    depth: int
    steps: int
    recursions: int


_IN_PROGRAM = _Limits(depth=24, steps=30_000, recursions=2)
_IN_LIBRARY = _Limits(depth=5, steps=2_000, recursions=0)
# Beyond both of these, a program's calls are followed only if they bear on devices.
_DEPTH_FOLLOWED_IN_FULL, _STEPS_FOLLOWED_IN_FULL = 3, 1_500
_STEPS_IN_A_BASE = 50
MOST_STEPS = 1_000_000  # for all the runs of one file
_FIRST_VISITS, _MOST_VISITS = 3, 40  # to one function, in one run
_RESERVE = 3  # times the limit on steps


class OverBudget(Exception):
    """One file has had its share of the work."""


def spend(state: RunState, statements: int) -> None:
    state.steps += statements
    state.observations.steps += statements
    if state.observations.steps > MOST_STEPS:
        raise OverBudget


def is_worth_following(frame: Frame, function: Function, arguments: Arguments) -> bool:
    is_program = frame.run.is_program
    is_early = frame.state.steps < _STEPS_FOLLOWED_IN_FULL or frame.machine.is_exhaustive
    matters = _bears_on_devices if is_program else _needs_a_caller
    given = [
        leaf for value, _ in arguments if type(value) is not Constant for leaf in leaves(value)
    ]
    if not is_program and _is_deep_in_a_base(frame, function):
        given = [leaf for leaf in given if leaf is not frame.context.receiver]
    is_wanted = (
        (is_program and (is_early or _depth(frame) < _DEPTH_FOLLOWED_IN_FULL))
        or function.closure is not None
        or any(map(matters, given))
    )
    if not is_wanted:
        return False
    has_stray = is_program and any(isinstance(v, Placed) and is_on_host(v.place) for v in given)
    if not _is_past_limits(frame, function, has_stray):
        return _may_enter(frame, function)
    if any(map(matters, given)):
        frame.note_blind_spot(arguments.node, Obstacle.LIMIT)
    return False


def _is_deep_in_a_base(frame: Frame, callee: Function) -> bool:
    """Whether another file's class calls yet another helper, as it would for every subclass."""
    is_elsewhere = frame.run.module not in (frame.context.module, callee.module)
    return is_elsewhere and callee.name != "__init__" and frame.state.steps > _STEPS_IN_A_BASE


def may_follow(frame: Frame, function: Function) -> bool:
    return _may_enter(frame, function) and not _is_past_limits(frame, function, has_stray=False)


def _may_enter(frame: Frame, function: Function) -> bool:
    if frame.run.module.role.is_test and function.module is not frame.run.module:
        return False  # tests pass all sorts on purpose, which says little about real callers
    recursions = sum(context.function is function for context in frame.context.stack())
    return recursions <= _limits(frame).recursions


def _limits(frame: Frame) -> _Limits:
    return _IN_PROGRAM if frame.run.is_program else _IN_LIBRARY


def _is_past_limits(frame: Frame, function: Function, has_stray: bool) -> bool:
    """However often a function went well, a program's call of it with a host value may not."""
    limits, visits = _limits(frame), frame.state.visits[function.node]
    # What a long run reaches last, such as its training, must not go unseen for what came first.
    has_news = frame.run.is_program and (has_stray or visits < _FIRST_VISITS)
    steps = limits.steps * (_RESERVE if has_news else 1)
    is_worn = visits >= _MOST_VISITS and not has_stray
    return is_worn or frame.state.steps > steps or _depth(frame) >= limits.depth


def _depth(frame: Frame) -> int:
    return sum(1 for _ in frame.context.stack()) - 1


def _bears_on_devices(leaf: Value, depth: int = 0) -> bool:
    if isinstance(leaf, Model | Loader):
        return True
    if isinstance(leaf, Placed) and (may_be_on_host(leaf.place) or is_chosen(leaf.place)):
        return True
    if not isinstance(leaf, Instance) or depth == 2:
        return False
    held = (one for one in leaf.attributes.values() if not isinstance(one, Constant | Plain))
    return any(_bears_on_devices(inner, depth + 1) for one in held for inner in leaves(one))


def _needs_a_caller(leaf: Value) -> bool:
    """Whether it is something that a summary, with its unknown arguments, does not allow for."""
    if isinstance(leaf, Function):  # as in `default(mask, lambda: torch.ones(n))`
        return isinstance(leaf.node, ast.Lambda) and not all_parameters(leaf.node.args)
    if isinstance(leaf, Instance) and leaf.cls is not None and not leaf.is_generic:
        # A dataclass of mere settings would have a whole model built for each configuration.
        return leaf.cls.method("__init__") is not None or _bears_on_devices(leaf)
    return isinstance(leaf, Loader) or (isinstance(leaf, Placed) and may_be_on_host(leaf.place))
