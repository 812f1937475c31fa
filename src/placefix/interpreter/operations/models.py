"""Which models hold which, and so move together."""

from __future__ import annotations

import ast
from functools import partial

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import Keys, leaves, map_leaves
from placefix.interpreter.contexts import CLOCK
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import (
    Arrival,
    CallSite,
    Instance,
    Model,
    Optimizer,
    Product,
    Weights,
    is_with_weights,
    model_around,
    models_in,
    place_of,
)
from placefix.interpreter.observations import LateMove, Meeting
from placefix.interpreter.operations.escapes import (
    forget_host_attributes,
)
from placefix.interpreter.origins import origins_in, was_sent_to_host
from placefix.interpreter.places import (
    Place,
    device_roots,
    is_chosen,
    is_off_host,
    is_on_host,
    is_same_device,
    may_be_on_host,
)
from placefix.interpreter.values import (
    NONE,
    WEIGHT,
    Tensor,
    Unknown,
    Value,
)
from placefix.semantic.definitions import receivers_in
from placefix.semantic.nodes import attribute_name


def start_on_host(frame: Frame, model: Model) -> Model:
    """Place a model that has just been built."""
    assert model.call_site is not None
    model.history.built_in = next(reversed(frame.state.loops), None)
    model.history.built_under = tuple(one for one in frame.branch if one not in frame.state.decided)
    if frame.state.default_place:
        model.place = frame.state.default_place
    else:
        origin = frame.new_origin(partial(Weights, model=model), model.call_site.node)
        model.call_site.snapshot, model.place = origin.snapshot, (origin,)
    return model


def pretrained(frame: Frame, name: str, arguments: Arguments) -> Model:
    """A model from a library's zoo, which starts on the host unless a keyword places it."""
    model = Model(name, call_site=CallSite(arguments.call), has_weights=True, learns=True)
    placing = (word in key for key in arguments.keywords for word in ("device", "load_in", "quant"))
    model.history.is_dispatched = any(placing) or bool(arguments.spread)
    return model if model.history.is_dispatched else start_on_host(frame, model)


def copy_of(frame: Frame, original: Model, arguments: Arguments) -> Model:
    copies = {old: Model(old.kind, old.cls, CallSite(arguments.call)) for old in original.family()}

    def copied(value: Value, _keys: Keys) -> Value:
        return copies.get(value, value) if isinstance(value, Model) else value

    for old, new in copies.items():
        new.is_generic, new.place, new.returns_tensor = (
            old.is_generic,
            old.place,
            old.returns_tensor,
        )
        new.has_weights, new.learns, new.history.copy_of = old.has_weights, old.learns, old
        old.history.copied_at += (next(CLOCK),)
        new.hidden_by, new.registry = old.hidden_by, old.registry
        new.parent = copies.get(old.parent) if old.parent else None
        new.attributes = {name: map_leaves(value, copied) for name, value in old.attributes.items()}
        new.contents = old.contents and map_leaves(old.contents, copied)
        if may_be_on_host(old.place):
            start_on_host(frame, new)
    frame.state.moved_models[copies[original]] = None
    return copies[original]


def adopt(parent: Model, value: Value) -> None:
    """Register the models in `value` as submodules."""
    for child in leaves(value):
        if isinstance(child, Model) and child is not parent:
            _own(parent, child)
        elif (whole := model_around(child)) and may_be_on_host(whole.place):
            graft(parent, whole)  # as in `self.body = vgg.features`
        elif isinstance(child, Product) and may_be_on_host(parent.place):
            child.holder = parent


def _own(parent: Model, child: Model) -> None:
    child.parent, child.hidden_by = parent, None
    ancestor: Model | None = parent
    # One that was placed by hand, or out of sight, says nothing about where its parent is.
    has_left = bool(child.call_site and child.call_site.snapshot) and not may_be_on_host(
        child.place
    )
    is_placed = has_left or is_chosen(child.place)
    while ancestor is not None and ancestor is not child:
        ancestor.has_weights |= child.has_weights and not is_placed
        ancestor.learns |= child.learns
        ancestor = ancestor.parent
    if ancestor is child:
        child.parent = None  # it refers back to its parent


def graft(model: Model, layer: Model) -> None:
    """Put a layer somewhere inside a library's model, as in `model.classifier[6] = layer`."""
    if isinstance(borrower := model.parent, Model) and model in layer.family():
        # In `net.fc = nn.Sequential(nn.Dropout(), net.fc)` the layer has only borrowed from it.
        borrower.attributes.pop(f"<{id(model)}>", None)
        model.parent = None
    if layer is not model:
        model.attributes[f"<{id(layer)}>"] = layer
        _own(model, layer)


def take_weights_to(frame: Frame, model: Model, place: Place, node: ast.expr) -> None:
    """Its weights are replaced by tensors from there, which moves it as `.to()` would."""
    if is_on_host(model.place) and is_on_host(place):
        return
    is_a_slip = is_on_host(place) and not was_sent_to_host(place) and not frame.branch
    if is_a_slip or not is_same_device(place, model.place):
        relocate(frame, model, place if is_a_slip else (), node)


def mark_hidden_layers(model: Model) -> None:
    """Mark the layers and parameters that only a plain list or dict holds."""
    for name, holder in model.registry.plain_containers.items():
        for child in leaves(model.attributes.get(name, NONE)):
            if isinstance(child, Model) and child.parent is None and may_be_on_host(child.place):
                child.hidden_by = holder
            elif isinstance(child, Tensor) and child.is_unregistered and not _may_register(model):
                child.place, child.is_parameter, holder.holds_parameters = (holder,), False, True


def _may_register(model: Model) -> bool:
    """Whether it takes parameters in a way that does not show which."""
    has_a_list = any("Parameter" in member.kind for member in model.family())
    has_nameless = bool(model.nameless_attributes()) or "_parameters" in model.attributes
    return has_a_list or has_nameless or model.registry.has_computed_buffer_names


def relocate(frame: Frame, model: Model, place: Place, call: ast.expr) -> None:
    frame.state.model_changes += 1
    frame.state.moved_models[model] = None
    optimizers: dict[Optimizer, None] = {}
    was_idle = True
    family = model.family()
    _note_arrival(frame, model, family, place)
    if is_chosen(model.place) and not is_off_host(place):
        _note_return_to_host(frame)
    if is_chosen(model.place):  # a second move takes along what has replaced its weights
        _withdraw(frame, frame.state.replaced_data)
    for away in [one for one in frame.state.departures if one in family or model in one.family()]:
        del frame.state.departures[away]
    for member in family:
        mark_hidden_layers(member)
        for root in member.place:
            if isinstance(root, Weights) and root.model is member:
                root.usage.is_moved = True
                was_idle &= not root.partners
                optimizers |= dict.fromkeys(member.history.optimizers)
        if not is_off_host(member.place) or may_be_on_host(place):
            member.history.moved_at = next(CLOCK)
        member.history.first_moves.setdefault(frame.branch, next(CLOCK))
        member.place, member.history.is_partly_moved = place, False
        for name in member.registry.buffers & member.attributes.keys():
            if any(origins_in(buffer := member.attributes[name])) and type(buffer) is Tensor:
                member.attributes[name] = buffer if buffer.is_parameter else WEIGHT
        if member.method("_apply"):
            forget_host_attributes(member)
        for value in member.attributes.values():
            if isinstance(value, Unknown) and not (value.is_options or member.history.is_exposed):
                value.held_by = device_roots(place)
            for leaf in _held_in(value):  # a parameter moves in place, whatever else holds it
                if isinstance(leaf, Tensor) and (leaf.is_parameter or is_with_weights(leaf.place)):
                    leaf.place, leaf.moved_at = place, next(CLOCK)
    for stubborn in filter(_ignores_moves, family):
        for member in stubborn.family():
            member.place = ()
    if device_roots(place) and isinstance(call, ast.Call):
        frame.observations.late_moves += [
            LateMove(call, frame.snapshot(), place, model, was_idle, one, one.restored_in)
            for one in optimizers
        ]


def _held_in(attribute: Value) -> list[Value]:
    """In a container, or in a plain object such as a distribution over the weights."""
    if type(attribute) is Instance and attribute.cls:
        return [one for one in attribute.attributes.values() if is_with_weights(place_of(one))]
    return leaves(attribute)


def _ignores_moves(model: Model) -> bool:
    own = model.method("_apply")
    receivers = receivers_in(own.node, "_apply") if own else ()
    is_passed_on = any(isinstance(r, ast.Call) or attribute_name(r) == "Module" for r in receivers)
    return own is not None and not is_passed_on


def _note_return_to_host(frame: Frame) -> None:
    """Parameters that were read earlier go along, and generators that run later find it there."""
    state = frame.state
    while state.parameters:
        state.parameters.pop().place = ()
    while state.deferred:
        _withdraw(frame, state.deferred.popitem()[1])


def _withdraw(frame: Frame, meetings: list[Meeting]) -> None:
    if withdrawn := set(meetings):
        seen = frame.observations
        seen.meetings = [one for one in seen.meetings if one not in withdrawn]
        meetings.clear()


def _note_arrival(frame: Frame, model: Model, family: list[Model], place: Place) -> None:
    bare = next(iter(models_in(model.contents)), model)  # out of its wrapper
    is_conditional = bool(frame.branch) and is_chosen(place)
    arrival = Arrival(bare, bare.place, frame.branch, is_conditional and bool(frame.state.loops))
    for member in family:
        earlier = member.history.arrivals
        is_first = is_with_weights(arrival.home) and is_with_weights(member.place)
        is_in_doubt = is_conditional and (is_first or bool(earlier))
        member.history.arrivals = (*earlier, arrival) if is_in_doubt else ()


def forget_moves(frame: Frame, node: ast.expr) -> None:
    """A part of some model has gone back to the host, and there is no telling of which."""
    for model in [one for one in frame.state.moved_models if is_chosen(one.place)]:
        relocate(frame, model, (), node)
