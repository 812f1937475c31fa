"""Which calls are followed with their real arguments.

The others are answered from summaries, which keeps the time linear in the size of the code.
"""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.places import has_origins, is_chosen
from placefix.interpreter.values import (
    Function,
    Instance,
    Loader,
    Placed,
    Value,
)

_DEEPEST_IN_PROGRAM, _DEEPEST_IN_LIBRARY = 24, 5
_MOST_STEPS_IN_PROGRAM, _MOST_STEPS_IN_LIBRARY = 30_000, 2_000
# Beyond both of these, a program's calls are followed only if they bear on devices.
_LEVELS_FOLLOWED_IN_FULL, _STEPS_FOLLOWED_IN_FULL = 3, 1_500
_MOST_RECURSIONS = 2
_MOST_VISITS = 40  # to one function, in one run


def is_worth_following(frame: Frame, function: Function, arguments: Arguments) -> bool:
    run = frame.run
    is_affordable = run.steps < _STEPS_FOLLOWED_IN_FULL or run.trace is not None
    if run.is_program and (is_affordable or frame.depth < _LEVELS_FOLLOWED_IN_FULL):
        return may_follow(frame, function)
    is_telling = _bears_on_devices if run.is_program else _is_telling
    return (
        function.closure is not None or any(is_telling(value) for value, _ in arguments)
    ) and may_follow(frame, function)


def may_follow(frame: Frame, function: Function) -> bool:
    run = frame.run
    if run.module.is_test and function.module is not run.module:
        return False  # tests pass all sorts on purpose, which says little about real callers
    if run.is_program:
        if frame.depth >= _DEEPEST_IN_PROGRAM or run.steps > _MOST_STEPS_IN_PROGRAM:
            return False
    elif frame.depth >= _DEEPEST_IN_LIBRARY or run.steps > _MOST_STEPS_IN_LIBRARY:
        return False
    if run.calls.get(function.node, 0) >= _MOST_VISITS:
        return False
    recursions = sum(caller.function is function for caller in frame.stack())
    return recursions <= (_MOST_RECURSIONS if run.is_program else 0)


def _bears_on_devices(value: Value, depth: int = 0) -> bool:
    for leaf in leaves(value):
        if type(leaf) is Instance and not leaf.is_module:
            if depth < 2 and any(_bears_on_devices(v, depth + 1) for v in leaf.attributes.values()):
                return True
        elif type(leaf) in (Instance, Loader) or (isinstance(leaf, Placed) and _is_located(leaf)):
            return True
    return False


def _is_located(value: Placed) -> bool:
    return has_origins(value.place) or is_chosen(value.place)


def _is_telling(value: Value) -> bool:
    return any(
        type(leaf) is Loader
        or (isinstance(leaf, Placed) and has_origins(leaf.place))
        or (type(leaf) is Instance and leaf.cls is not None and not leaf.is_generic)
        for leaf in leaves(value)
    )
