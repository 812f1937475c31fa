"""Moves that a run may skip, after which a value is not sure to be on the device that it names."""

from __future__ import annotations

from itertools import takewhile

from placefix.interpreter.definitions import Variables
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, Model, RunningLoop, place_of
from placefix.interpreter.operations.modes import fork_between
from placefix.interpreter.origins import origins_of
from placefix.interpreter.places import (
    BY_OPTION,
    IF_AVAILABLE,
    IF_LOOP_RUNS,
    Accelerator,
    Place,
    Symbol,
    is_chosen,
    is_on_host,
    union,
)
from placefix.interpreter.values import Placed, Value
from placefix.semantic.definitions import is_generator


def of_tensor(frame: Frame, place: Place) -> Place:
    """Where a move sends it. A join with the path that skips the move says the rest."""
    if not is_chosen(place) or not frame.run.is_program:
        return place
    _note_use(frame, place)
    is_asked = not frame.state.gpu_checks.isdisjoint(frame.branch)
    return union(place, (IF_AVAILABLE,)) if is_asked else place


def note_second_move(before: Place, place: Place) -> None:
    """So the option behind the first is not what decides on the device, as `--preload` is not."""
    for root in place if BY_OPTION in before and BY_OPTION not in place else ():
        if isinstance(root, Accelerator | Symbol):
            root.catches_up = True


def of_model(frame: Frame, model: Model, place: Place) -> Place:
    """Where a move sends it, on this path and on all the others, which share its one place."""
    if not is_chosen(place) or not frame.run.is_program:
        return place
    if _conditions(frame):  # otherwise it says nothing of where the program wants its data
        place = of_tensor(frame, place)
    history = model.history
    if is_on_host(model.place) and not history.visited_by and not history.picks:
        for loop in takewhile(lambda one: one is not history.built_in, frame.state.loops[::-1]):
            loop.fetched.append(model)
    functions = (one.function.node for one in frame.context.stack() if one.function)
    if is_on_host(model.place) and any(map(is_generator, functions)):
        place = union(place, (IF_LOOP_RUNS,))  # its body runs only once it is looped over
    is_optional = any(_may_stay_behind(frame, member) for member in model.family())
    return union(place, (BY_OPTION,)) if is_optional else place


def _may_stay_behind(frame: Frame, model: Model) -> bool:
    """Whether a run may build it and skip this move, with no other side moving it instead."""
    arrivals = model.history.arrivals
    homes = origins_of(arrivals[0].home if arrivals else model.place)
    if not homes or any(fork_between(frame, frame.branch, one.branch) for one in arrivals):
        return False
    since_built = set(frame.branch).difference(homes[0].snapshot.branch)
    return not since_built.isdisjoint(frame.state.undecided)


def note_way_out(frame: Frame, model: Model) -> None:
    """The side without a GPU takes the model to the host, which a run may choose to do."""
    if frame.state.undecided.isdisjoint(frame.branch):
        return
    for member in model.family():
        if is_chosen(member.place):
            member.place = union(member.place, (BY_OPTION,))


def leave_loop(frame: Frame, loop: RunningLoop, before: Variables) -> None:
    """With no passes, as for `--epochs 0`, what the body moves is still on the host."""
    for model in loop.fetched:
        for member in (one for one in model.family() if is_chosen(one.place)):
            member.place = union(member.place, (IF_LOOP_RUNS,))
    for name, old in before.items():
        if name in frame.variables:
            frame.variables[name] = _after_loop(old, frame.variables[name])
    for owner in (one for one in before.values() if isinstance(one, Instance)):
        for name, new in list(owner.attributes.items()):
            later = _after_loop(owner.value_at(name, loop.started_at), new)
            if later is not new:
                owner.store(name, later, is_unconditional=False)


def _after_loop(old: Value | None, new: Value) -> Value:
    was_fine = is_on_host(place_of(old)) and not any(
        origin.usage.has_failed for origin in origins_of(place_of(old))
    )
    if was_fine and isinstance(new, Placed) and is_chosen(new.place):
        return new.at(union(new.place, (IF_LOOP_RUNS,)))
    return new


def _note_use(frame: Frame, place: Place) -> None:
    for root in () if BY_OPTION in place else place:  # it may not be the device that was used
        if isinstance(root, Accelerator | Symbol):
            root.used_under |= {_conditions(frame) | {id(frame.run)}}


def _conditions(frame: Frame) -> frozenset[int]:
    open_blocks = frame.state.undecided, frame.state.gpu_checks
    return frozenset(one for one in frame.branch if any(one in some for some in open_blocks))
