"""A model that has worked on the device does so again, which spares following it at every call."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import Keys, leaves, map_leaves
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import is_moved_model
from placefix.interpreter.places import backends_of, is_chosen, may_be_on_host
from placefix.interpreter.values import Constant, Placed, Plain, Tensor, Value

Follow = Callable[[Frame, Function, Arguments], Value]


def followed_once(frame: Frame, function: Function, arguments: Arguments, follow: Follow) -> Value:
    state, seen = frame.state, frame.observations
    key = _key_of(frame, function, arguments)
    if key is None:
        return follow(frame, function, arguments)
    if key not in state.outputs:
        events = len(seen.meetings), len(seen.host_reads)
        output = follow(frame, function, arguments)
        is_clean = events == (len(seen.meetings), len(seen.host_reads))
        if not is_clean or not all(map(_is_settled, leaves(output))):
            return output
        state.outputs[key] = output
    return map_leaves(state.outputs[key], _copy)


def _key_of(frame: Frame, function: Function, arguments: Arguments) -> Hashable | None:
    """Equal for the calls of a model on its device that go the same way."""
    if function.name != "forward" or not frame.checks_a_program:
        return None
    model, *inputs = (leaves(value) for value, _ in arguments)
    if not is_moved_model(model[0]):
        return None
    if not all(_is_settled(leaf) for each in inputs for leaf in each):
        return None
    kinds = tuple(tuple(map(_kind_of, each)) for each in inputs)
    around = frame.mode._replace(is_repeating=False), frame.state.model_changes
    return function, model[0], around, kinds, *arguments.keywords


def _is_settled(value: Value) -> bool:
    is_no_stray = isinstance(value, Placed) and not may_be_on_host(value.place)
    return is_no_stray or isinstance(value, Constant | Plain)


def _kind_of(value: Value) -> Hashable:
    if not isinstance(value, Placed):
        return repr(value)
    where = is_chosen(value.place), *backends_of(value.place)
    return isinstance(value, Tensor), value.certainty, value.alternative, where


def _copy(value: Value, _keys: Keys) -> Value:
    return value.at(value.place) if isinstance(value, Placed) else value
