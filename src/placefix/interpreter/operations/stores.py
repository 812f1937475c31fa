"""Writes attributes."""

from __future__ import annotations

import ast
from functools import partial
from itertools import takewhile

from placefix.interpreter.arguments import indirect
from placefix.interpreter.clues import Clue, Deed
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Class, Method, Namespace
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import (
    Attribute,
    Instance,
    Loader,
    Model,
    Weights,
    is_with_weights,
    model_around,
    models_in,
    place_of,
)
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import (
    branch_stores,
    meetings,
    models,
    parts,
    registration,
)
from placefix.interpreter.operations.escapes import (
    hand_over,
    keep_on_host,
    lose_sight_of,
    moved_unseen,
    note_gradient,
    note_kept,
)
from placefix.interpreter.operations.weights import parameter_at
from placefix.interpreter.origins import beginnings_of, is_empty, through, was_sent_to_host
from placefix.interpreter.places import is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.summaries import PlacedSummary
from placefix.interpreter.values import (
    FALSE,
    TRUE,
    WEIGHTS,
    Choice,
    Distribution,
    Other,
    Placed,
    Tensor,
    Unknown,
    Value,
    is_device,
    other_type,
)
from placefix.semantic.scopes import is_private


def store(frame: Frame, owner: Value, name: str, value: Value, source: ast.expr | None) -> None:
    note_kept(frame, value)
    is_misspelt = is_private(name) and not _is_in_class(frame)
    is_plain = other_type(value) in (Other.NUMBER, Other.ARRAY)
    if is_plain and not is_misspelt and _may_hold_a_tensor(owner, name):
        frame.observations.clues.add(Clue(Deed.STORES_A_NUMBER, name))
    has_strays = frame.state.outputs and any(may_be_on_host(place_of(v)) for v in leaves(value))
    frame.state.model_changes += isinstance(owner, Model) or bool(has_strays)
    if isinstance(owner, Instance) and is_misspelt:
        hand_over(frame, value)  # only code in a class means the attribute of that name
    elif isinstance(owner, Instance):
        _set_attribute(frame, owner, name, value, source)
    elif isinstance(owner, Choice) and any(type(one) is Instance for one in owner.options):
        hand_over(frame, value)
        for option in owner.options:  # there is no telling which of them has it now
            store(frame, option, name, Unknown(), None)
    elif isinstance(owner, Choice) and _goes_to_each(value, owner):
        for option in owner.options:
            store(frame, option, name, value, source)
    elif isinstance(owner, Distribution):
        owner.place = ()  # its tensors are being moved, or replaced, one by one
    elif isinstance(owner, Loader):
        owner.escapes = True  # a wrapper around it would take the store
        hand_over(frame, value)
    elif isinstance(owner, Class):
        owner.members[name] = value
    elif isinstance(owner, Namespace):
        owner.variables[name] = value
    elif isinstance(owner, Tensor) and name == "data":
        _replace_data(frame, owner, value, source)
    elif name == "data" and _is_weight_of_a_moved_layer(owner) and is_on_host(place_of(value)):
        _replace_data(frame, parameter_at(frame, place_of(owner)), value, source)
    elif isinstance(owner, Tensor) and name == "requires_grad" and value is not FALSE:
        note_gradient(owner)
    elif (model := model_around(owner)) and isinstance(value, Model):
        models.graft(model, value)
    else:
        if not (isinstance(owner, Unknown) and owner.is_options and models_in(value)):
            hand_over(frame, value)
        if isinstance(owner, Unknown):
            parts.replace_part(frame, owner, f".{name}", value)


def _goes_to_each(value: Value, choice: Choice) -> bool:
    """A layer does, and so does a tensor if they are rivals, of which a run has just one."""
    owners = [option for option in choice.options if isinstance(option, Model)]
    is_state = type(value) is Tensor and all(one.history.rivals for one in owners)
    return len(owners) == len(choice.options) and (is_state or type(value) is Model)


def _may_hold_a_tensor(owner: Value, name: str) -> bool:
    """Whether it may be a model whose methods were followed with a tensor in that attribute."""
    if isinstance(owner, Model):
        inherited = owner.cls.lineage[1:] if owner.cls else []
        earlier = (base.built.attribute(name) for base in inherited)
        was_one = any(isinstance(one, PlacedSummary) and one.kind is Tensor for one in earlier)
        return was_one or owner.cls is None or type(owner.attributes.get(name)) is Tensor
    return isinstance(owner, Unknown) and not owner.is_options


def _set_attribute(
    frame: Frame, owner: Instance, name: str, value: Value, source: ast.expr | None
) -> None:
    getter, hook = owner.method(name), owner.method("__setattr__")
    if getter and getter.setter and source:
        frame.call(Method(owner, name, getter.setter), indirect(source, value))
    elif hook and hook.moves_things:
        _store_on_instance(frame, owner, name, moved_unseen(value), None)
    else:
        _store_on_instance(frame, owner, name, value, source)


def _is_in_class(frame: Frame) -> bool:
    function = frame.context.function
    return function is not None and bool(function.owner or function.closure)


def _store_on_instance(
    frame: Frame, owner: Instance, name: str, value: Value, source: ast.expr | None
) -> None:
    if isinstance(owner, Model):
        value = registration.set_attribute(frame, owner, name, value, source)
        is_buffer = name in owner.registry.buffers or owner.registry.has_computed_buffer_names
        if is_buffer and isinstance(value, Placed) and not _leaves_its_model(owner, name, value):
            keep_on_host(value)  # until the model moves
            owner.registry.scalars.discard(name)
            owner.attributes[name] = registration.as_buffer(frame, owner, value)
            return
    if isinstance(value, Tensor | Distribution) and source is not None:
        value = _as_attribute(frame, owner, name, value, source)
    if source is not None and owner is frame.context.receiver and frame.caller is None:
        frame.notes.kept[name] = source, frame.statement
    old = owner.attributes.get(name)
    is_new = old is None and not owner.is_generic and not (owner.cls and owner.cls.member(name))
    frame.state.retypings += old is not None and _kind_of(old) != _kind_of(value)
    is_buffer = isinstance(owner, Model) and name in owner.registry.buffers
    if old and old in WEIGHTS and isinstance(value, Placed) and not is_buffer:
        is_other_branch = frame.context.is_initialising and name not in owner.always_set
        value = value if is_other_branch else old  # a buffer stays one when it is assigned to
    elif frame.branch and not _is_always_built_with(frame, owner, value):
        if is_new and not frame.is_unconditional and isinstance(value, Tensor):
            value = value.at(value.place)
            value.first_read = frame.now()  # it exists only from here on
        value = branch_stores.store(frame, owner, name, value)
    owner.store(name, value, is_unconditional=frame.is_unconditional)


def _leaves_its_model(model: Model, name: str, value: Placed) -> bool:
    """Whether it is no buffer, or one that stays on the host by accident until the next move."""
    is_stray = is_on_host(value.place) and not was_sent_to_host(value.place)
    is_late = is_stray and is_chosen(model.place) and name in model.registry.buffers
    return is_device(value) or (is_late and isinstance(value, Tensor))


def _is_always_built_with(frame: Frame, owner: Instance, value: Value) -> bool:
    """Whether no path that builds it misses this store. A flag need hold only for this object."""
    own = takewhile(lambda one: one.context.receiver is owner, frame.stack())
    is_flag = value in (TRUE, FALSE)
    return (
        frame.context.is_building(owner)
        and frame.context.receiver is owner
        and all(one.is_decided if is_flag else one.is_unconditional for one in own)
    )


def _kind_of(value: Value) -> tuple[Other | None, bool]:
    return other_type(value), may_be_on_host(place_of(value))


def _is_weight_of_a_moved_layer(value: Value) -> bool:
    return isinstance(value, Unknown) and is_chosen(value.place) and value.place == value.held_by


def _is_on_host_by_accident(data: Tensor) -> bool:
    """Unlike an empty tensor, which frees memory."""
    starts = beginnings_of(data.place)
    return (
        is_on_host(data.place)
        and not was_sent_to_host(data.place)
        and not all(map(is_empty, starts))
    )


def _owner_in(store: ast.stmt) -> ast.expr | None:
    match store:
        case ast.Assign([ast.Attribute(owner)]):
            return owner
    return None


def _replace_data(frame: Frame, tensor: Tensor, data: Value, source: ast.expr | None) -> None:
    """`t.data = t.data.to(device)` is the one way to move a tensor in place."""
    place = place_of(data)
    is_new_parameter = isinstance(data, Tensor) and data.is_parameter and not place
    has_left = not may_be_on_host(place) and not is_new_parameter
    if isinstance(data, Tensor) and _is_on_host_by_accident(data) and is_chosen(tensor.place):
        earlier, own = len(frame.observations.meetings), (tensor, _owner_in(frame.statement))
        meetings.record(frame, Contact.OPERAND, frame.statement, (data, source), own)
        if tensor in frame.state.parameters:
            frame.state.replaced_data += frame.observations.meetings[earlier:]
    else:
        if not is_on_host(place) or place != tensor.place:
            lose_sight_of(data)
        if source and may_be_on_host(place) and is_chosen(tensor.place):
            models.forget_moves(frame, source)  # it may be a parameter
            tensor.place = ()
    for root in tensor.place:
        if isinstance(root, Weights):
            root.model.registry.scalars.clear()
            # What a model does to its weights as it is built is over before any move.
            is_early = frame.is_in_model and frame.context.is_initialising
            is_late = bool(root.model.history.optimizers)  # for any move that comes in time
            root.model.history.is_patched |= not (is_early or is_late or is_with_weights(place))
            if has_left:
                lose_sight_of(root.model)
            if is_chosen(place) and root.model.cls is None and frame.branch == root.snapshot.branch:
                root.model.place = place  # a layer works on one device, so its other weights follow
    # After a mismatch, this move comes too late.
    if has_left and not any(one.stray is tensor for one in frame.observations.meetings):
        for origin in beginnings_of(tensor.place) if is_chosen(place) else ():
            origin.usage.moves_in_place = True  # for whatever else holds it
        tensor.place = place


def _as_attribute(
    frame: Frame, owner: Instance, name: str, value: Tensor | Distribution, source: ast.expr
) -> Value:
    if not may_be_on_host(value.place) or is_with_weights(value.place):
        return value
    origin = frame.origin(partial(Attribute, owner=owner, name=name), source, name)
    origin.is_whole = isinstance(value, Tensor) and value.is_certain and is_on_host(value.place)
    origin.is_whole &= not (isinstance(value, Tensor) and value.is_parameter)
    if isinstance(value, Distribution):
        origin.distribution_arguments = value.tensor_arguments
    return value.at(through(origin, value.place))
