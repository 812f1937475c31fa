"""`torch.optim`."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Function, Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import CallSite, Instance, Optimizer, Weights, place_of
from placefix.interpreter.operations.handling import note_models_given
from placefix.interpreter.places import derived_from, is_chosen
from placefix.interpreter.values import (
    NONE,
    SOME,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
)


def optimizer(frame: Frame, name: str, arguments: Arguments) -> Optimizer:
    parameters = arguments.get(0, "params") or NONE
    made = Optimizer(
        name, call_site=CallSite(arguments.call, frame.snapshot()), contents=parameters
    )
    made.restored_in = frame.snapshot() if name.endswith(".Adagrad") else None  # it starts with one
    made.built_in = tuple(frame.snapshot_of(one) for one in frame.stack() if not one.is_in_model)
    for root in (root for leaf in leaves(parameters) for root in place_of(leaf)):
        if isinstance(root, Weights):
            root.model.history.optimizers += (made,)
    return made


def optimizer_method(frame: Frame, receiver: Instance, name: str, given: Arguments) -> Value | None:
    if name == "step" and isinstance(closure := given.get(0, "closure"), Function | Method):
        frame.call(closure, indirect(given.node))
    if name == "add_param_group":
        receiver.contents = None
    is_a_model = receiver.kind.endswith("AveragedModel")  # whose state is copied across devices
    if name == "load_state_dict" and isinstance(receiver, Optimizer) and not is_a_model:
        receiver.restored_in = frame.snapshot()
    if name == "__getattr__" and constant_of(given.get(0)) == "param_groups":
        return None if frame.machine.is_exhaustive else _groups(receiver)
    return None if name.startswith("__") else Unknown()


def averaged_model(frame: Frame, name: str, arguments: Arguments) -> Value:
    """A copy of a model, on the same device unless it is given another."""
    place = place_of(arguments.get(0, "model"))
    note_models_given(frame, arguments)  # each update copies or averages their buffers
    if is_chosen(place) and arguments.get(1, "device") is None:
        return Unknown(place, is_module=True)
    return optimizer(frame, name, arguments)


def inherited_method(frame: Frame, own: Instance, name: str, arguments: Arguments) -> Value | None:
    """What a project's subclass of `Optimizer` leaves to its base."""
    if name in ("__init__", "add_param_group"):
        own.contents = arguments.get(0, "params") if name == "__init__" else None
    if name == "state_dict" and "state" in own.attributes:
        return Mapping({"state": own.attributes["state"]}, Unknown())
    if name != "__getattr__" or frame.machine.is_exhaustive:
        return None
    match constant_of(arguments.get(0)):
        case "state":
            return own.attributes.setdefault("state", Mapping({}, Mapping({}, Unknown())))
        case "param_groups":
            return _groups(own)
        case "state_dict" | "add_param_group" as method:
            return Method(own, method)
    return None


def _groups(optimizer: Instance) -> Value:
    """`param_groups`, whose parameters are not sure to share a device."""
    given = [place_of(one) for one in leaves(optimizer.contents or NONE) if isinstance(one, Placed)]
    place = given[0] if len(set(given)) == 1 else derived_from(optimizer.place)
    parameters = Sequence(None, Tensor(place, SOME, has_graph=True), is_list=True)
    return Sequence(None, Mapping({"params": parameters}, Unknown()), is_list=True)
