"""Which model is at fault when a layer on the host meets a device tensor."""

from __future__ import annotations

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, Model, models_in
from placefix.interpreter.observations import UnmovedModel
from placefix.interpreter.places import Place, is_chosen, may_be_on_host
from placefix.interpreter.values import WEIGHTS, Value


def unmoved_around(layer: Model) -> list[Model]:
    """The layer, and each model around it that is on the host too, innermost first."""
    chain = [layer]
    while (parent := chain[-1].parent) and may_be_on_host(parent.place):
        if chain[-1] in models_in(parent.contents):  # a wrapper
            break
        chain.append(parent)
    return chain


def _forgotten_part(chain: list[Model]) -> Model:
    """Which of those has to move: the outermost, unless all the rest of it was placed by hand."""
    family = chain[-1].family()
    owners = [member for member in family if _has_own_weights(member)]
    left = {member for member in owners if may_be_on_host(member.place)}
    # A layer that it shares with another model has moved with that one.
    if any(is_chosen(member.place) and member.parent in family for member in owners):
        unmoved = [one for one in chain if not any(is_chosen(part.place) for part in one.family())]
        return next((part for part in reversed(unmoved) if left.issubset(part.family())), chain[-1])
    return chain[-1]


def place_of_weights(model: Model) -> Place:
    """Its own, unless some of its layers were moved without it."""
    owners = filter(_has_own_weights, model.family() if may_be_on_host(model.place) else ())
    return () if any(is_chosen(one.place) for one in owners) else model.place


def _has_own_weights(model: Model) -> bool:
    is_layer = model.is_generic or (model.cls is None and model.contents is None)
    holds_one = any(one in WEIGHTS for one in model.attributes.values())
    holds_one |= model.kind.endswith(("ParameterList", "ParameterDict"))
    return model.has_weights and (is_layer or holds_one)


def has_failed_already(frame: Frame, model: Model, place: Place) -> bool:
    """One meeting for each call of an unmoved model says all that one for each layer would."""
    own = [call for call in frame.context.stack() if call.receiver is model]
    if own and own[-1].is_initialising:
        return False
    # Of two calls in one statement, only one may have a name for its device.
    call = own[-1] if own else (model, frame.context, frame.statement, place)
    is_known = call in frame.state.failed_calls
    frame.state.failed_calls.add(call)
    return is_known


def blame(frame: Frame, chain: list[Model]) -> UnmovedModel:
    model = _forgotten_part(chain)
    return UnmovedModel(model, model.place, holders_of(frame, model))


def holders_of(frame: Frame, model: Model) -> tuple[Snapshot, ...]:
    holders = [
        caller
        for caller in frame.stack()
        if caller.context.receiver is not model
        if any(model in models_in(value) for value in _held_by(caller))
    ]
    return tuple(map(frame.snapshot_of, reversed(holders)))


def _held_by(frame: Frame) -> list[Value]:
    owner = frame.context.receiver
    if isinstance(owner, Instance) and not isinstance(owner, Model):  # a trainer, say
        return [*frame.variables.values(), *owner.attributes.values()]
    return [*frame.variables.values()]
