"""A model's weights, and the inputs that meet them."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Batch, Model, Weights
from placefix.interpreter.observations import Clash, Contact
from placefix.interpreter.operations import meetings, modes, sides
from placefix.interpreter.operations.escapes import hand_over, keep_on_host
from placefix.interpreter.origins import beginnings_of, was_sent_to_host
from placefix.interpreter.places import (
    BY_OPTION,
    EITHER_SIDE,
    Place,
    backends_of,
    connect,
    device_roots,
    is_chosen,
    may_be_on_host,
    union,
)
from placefix.interpreter.values import SOME, TEXT, Mapping, Sequence, Tensor, Value


def kind_of(frame: Frame, model: Model) -> ClassKind:
    return model.cls.kind if model.cls else frame.machine.libraries.class_kind([model.kind])


def weight_at(frame: Frame, place: Place) -> Tensor:
    """A parameter, or what is computed from one."""
    return Tensor(place, SOME, has_graph=not frame.mode.no_grad)


def parameter_at(frame: Frame, place: Place) -> Tensor:
    """One that its model hands out, and takes along if it goes back to the host."""
    weight = weight_at(frame, place)
    if is_chosen(place):
        frame.state.parameters.append(weight)
    return weight


def listed_weights(frame: Frame, place: Place, method: str) -> Sequence:
    """What `parameters()` or `named_buffers()` gives."""
    weight = parameter_at(frame, place)
    return Sequence(None, Sequence([TEXT, weight]) if method.startswith("named_") else weight)


def _note_clash(frame: Frame, node: ast.expr, given: Place, wanted: Place) -> None:
    match backends_of(given), backends_of(wanted):
        case [one], [other] if one != other and not frame.mode.may_be_cpu_path:
            frame.observations.clashes.append(Clash(node, frame.snapshot(), wanted, one, other))


def meet_weights(
    frame: Frame, model: Model, arguments: Arguments, *, is_librarys: bool = True
) -> Tensor:
    """Check a model's inputs against its weights, and give its output.

    Unlike a library's `forward`, one of the project's own may move what it is given.
    """
    node, inputs = arguments.node, meetings.placed_leaves(meetings.tensors_among(arguments))
    weights, place = Tensor(model.place, SOME), device_roots(model.place)
    is_unmoved = may_be_on_host(model.place)
    frame.state.replaced_data.clear()  # no later move comes in time
    for given in inputs:
        value = given[0]
        if not may_be_on_host(value.place):
            if model.has_weights and is_unmoved:
                stray = weights, arguments.callee_node
                meetings.record(frame, Contact.WEIGHTS, node, stray, given)
            elif place:
                connect(place, value.place)
                _note_clash(frame, given[1] or node, value.place, model.place)
                if model.history.arrivals and model.has_weights and is_chosen(value.place):
                    is_apart = modes.is_moved_only_elsewhere(frame, model)
                    check = sides.check_this_side if is_apart else sides.check_every_side
                    check(frame, model, node, given)
            place = union(value.place, place) if value is inputs[0][0] else place
        elif not model.has_weights or not is_librarys:
            if not is_chosen(model.place):
                hand_over(frame, value)
            if place and value.rank:
                meetings.record(frame, Contact.HANDOFF, node, given, (weights, None))
        elif not is_unmoved and modes.place_here(frame, model):
            meetings.record(frame, Contact.OPERAND, node, given, (weights, None))
    if is_chosen(model.place) and BY_OPTION not in model.place:  # so its inputs have to be there
        place = tuple(root for root in place if root is not BY_OPTION)
    if not place and inputs and is_unmoved:
        keep_on_host(Sequence([Tensor(model.history.borrowed), *(value for value, _ in inputs)]))
        # Unmoved batches do not count: they are the same mistake as an unmoved model.
        starts = (start for value, _ in inputs for start in beginnings_of(value.place))
        is_own_data = not all(isinstance(start, Batch | Weights) for start in starts)
        if frame.mode.is_loading or (is_own_data and not frame.mode.may_be_cpu_path):
            model.history.host_runs += (frame.context,)
        place = meetings.tie_together(frame, [weights, *(value for value, _ in inputs)])
    return weight_at(frame, place or (EITHER_SIDE if was_sent_to_host(model.place) else ()))


def contents_of(frame: Frame, container: Model) -> Value | None:
    """What indexing a model, or looping over it, gives. Parameters are wherever it is now."""
    if container.kind.endswith("ParameterDict"):
        return Mapping({}, weight_at(frame, container.place))
    if container.kind.endswith("ParameterList"):
        return Sequence(None, weight_at(frame, container.place))
    return container.contents
