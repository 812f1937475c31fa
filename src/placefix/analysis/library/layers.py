"""Modules: building, nesting, moving and calling them."""

from __future__ import annotations

import ast

from placefix.analysis.arguments import Arguments, indirect
from placefix.analysis.contents import keep_on_host, leaves
from placefix.analysis.facts import Contact, LateMove
from placefix.analysis.frames import CLOCK, Frame
from placefix.analysis.joins import element_of
from placefix.analysis.library import containers, meetings, moves, unknown
from placefix.analysis.places import (
    Place,
    Step,
    away_from_host,
    connect,
    has_origins,
    is_chosen,
    origins_of,
    union,
)
from placefix.analysis.python import calls, classes
from placefix.analysis.values import (
    FALSE,
    NONE,
    SOME,
    WEIGHT,
    Birth,
    Constant,
    Device,
    Instance,
    Mapping,
    Opaque,
    Placed,
    Sequence,
    Tensor,
    Value,
    prove_tensor,
)
from placefix.torchapi import layers

_LISTS_TENSORS = frozenset({"parameters", "buffers", "named_parameters", "named_buffers"})
_REGISTERS = frozenset({"register_buffer", "register_parameter", "add_module"})
_OTHER_METHODS = frozenset({"state_dict", "load_state_dict", "zero_grad", "children", "modules"})
_METHODS = moves.METHODS | layers.CHAINING_METHODS | _LISTS_TENSORS | _REGISTERS | _OTHER_METHODS


def start_on_host(frame: Frame, module: Instance) -> None:
    assert module.birth is not None
    module.is_module = True
    if frame.run.default_place:
        module.place = frame.run.default_place
        return
    origin = frame.new_origin(Step.MODULE, module.birth.node)
    origin.owner, module.birth.scope, module.place = module, origin.scope, (origin,)


def build(frame: Frame, name: str, arguments: Arguments) -> Instance:
    """A module from `torch.nn`."""
    assert type(arguments.node) is ast.Call
    layer, short = Instance(name, birth=Birth(arguments.node, None)), name.rpartition(".")[2]
    layer.is_module = True
    weights = [value for value, _ in arguments if type(value) is Tensor]
    if short in layers.CONTAINERS or short in layers.PARALLEL_WRAPPERS:
        start_on_host(frame, layer)
        initialise_base(frame, layer, arguments, short)
    elif short in layers.WITH_WEIGHTS or (weights and short in layers.WEIGHTED_LOSSES):
        layer.has_weights = True
        device = arguments.operand(None, "device")
        if device is not None and device[0] is not NONE:
            layer.place = moves.place_named(frame, *device)
        elif weights and not has_origins(weights[0].place):
            layer.place = weights[0].place
        elif not arguments.spread or not any(type(s) is not Sequence for s in arguments.spread):
            start_on_host(frame, layer)
        is_plain = any(arguments.get(None, key) is FALSE for key in layers.AFFINE_KEYWORDS)
        layer.has_weights = not is_plain or "BatchNorm" in short
        layer.learns = not is_plain and short not in layers.WEIGHTED_LOSSES
    if (reduction := arguments.get(None, "reduction")) is not None:
        layer.attributes["reduction"] = reduction
    return layer


def build_pretrained(frame: Frame, name: str, arguments: Arguments) -> Instance:
    assert type(arguments.node) is ast.Call
    model = Instance(name, birth=Birth(arguments.node, None))
    model.is_module = model.has_weights = model.learns = True
    places_itself = any(
        "device" in key or "load_in" in key or "quant" in key for key in arguments.keywords
    )
    if not places_itself and not arguments.spread:
        start_on_host(frame, model)
    return model


def initialise_base(frame: Frame, module: Instance, arguments: Arguments, kind: str = "") -> None:
    """The `__init__` of a library class, for its own objects or for those of a subclass."""
    if module.cls is not None:
        bases = classes.library_bases(module.cls)
        kind = next((base.rpartition(".")[2] for base in bases if base.startswith("torch.nn.")), "")
        module.has_weights |= kind in layers.WITH_WEIGHTS
    if kind in layers.PARALLEL_WRAPPERS:
        module.contents = inner = arguments.get(0, "module")
        if type(inner) is Instance:
            inner.owner = module
            # With one GPU, DataParallel moves the module itself.
            relocate(
                frame, module, away_from_host(inner.place) or moves.default_gpu(frame), arguments
            )
        return
    if kind not in layers.CONTAINERS:
        unknown.hand_over(frame, arguments)
        return
    given = [value for value, _ in arguments.positional]
    if kind.startswith("Parameter"):
        keep_on_host(Sequence(given))
        module.has_weights = module.learns = True
        module.contents = (
            Mapping({}, Opaque()) if kind.endswith("Dict") else Sequence(None, Opaque())
        )
    elif len(given) == 1 and type(given[0]) is Mapping:
        module.contents = given[0]
    elif len(given) == 1 and kind != "Sequential":
        module.contents = containers.to_list(frame, given[0], arguments.node)
    else:
        module.contents = Mapping({}) if kind.endswith("Dict") else Sequence(given, is_list=True)
        for spread in arguments.spread:
            if type(module.contents) is Sequence:
                containers.extend(frame, module.contents, spread, arguments.node)
    adopt_contents(module)


def adopt_contents(container: Instance) -> None:
    for child in leaves(container.contents or NONE):
        if type(child) is Instance and child.is_module and child is not container:
            _own(container, child)


def _own(parent: Instance, child: Instance) -> None:
    child.owner, child.stored_as = parent, None
    owner: Instance | None = parent
    is_placed = is_chosen(child.place)  # by hand, so it says nothing about where its parent is
    while owner is not None and owner is not child:
        owner.has_weights |= child.has_weights and not is_placed
        owner.learns |= child.learns
        owner = owner.owner
    if owner is child:
        child.owner = None  # a module that refers back to its parent


def adopt(
    frame: Frame, parent: Instance, name: str, value: Value, source: ast.expr | None
) -> Value:
    """Assign to an attribute of a module, which registers modules and parameters."""
    if type(value) is Tensor and value.is_parameter:
        parent.has_weights = parent.learns = True
        return WEIGHT
    if type(value) in (Sequence, Mapping):
        if source is not None:
            holder = frame.origin(Step.ATTRIBUTE, source, name)
            holder.owner, holder.name, holder.is_whole = parent, name, False
            parent.plain_containers[name] = holder
        return value
    for child in leaves(value):
        if type(child) is Instance and child.is_module:
            _own(parent, child)
    return value


def graft(model: Instance, layer: Instance) -> None:
    """Put a layer somewhere inside a library's model, as in `model.classifier[6] = layer`."""
    model.attributes[f"<{len(model.attributes)}>"] = layer
    _own(model, layer)


def mark_hidden_layers(parent: Instance) -> None:
    """Mark the layers that only a plain list or dict holds."""
    for name, holder in parent.plain_containers.items():
        for child in leaves(parent.attributes.get(name, NONE)):
            if type(child) is Instance and child.owner is None and has_origins(child.place):
                child.stored_as = holder


def family(module: Instance) -> list[Instance]:
    """The module and all that its `.to()` reaches."""
    members = [module]
    for member in members:
        for value in (*member.attributes.values(), member.contents or NONE):
            for child in leaves(value):
                is_registered = type(child) is Instance and child.owner is not None
                if is_registered and type(child) is Instance and child not in members:
                    members.append(child)
    return members


def relocate(frame: Frame, module: Instance, place: Place, arguments: Arguments) -> None:
    optimizers: list[Instance] = []
    was_idle = True
    for member in family(module):
        mark_hidden_layers(member)
        for origin in origins_of(member.place):
            if origin.owner is member:
                origin.moved = True
                was_idle &= not origin.partners
                optimizers += [o for o in member.optimizers if o not in optimizers]
        if has_origins(member.place) or has_origins(place):
            member.moved_at = next(CLOCK)
        member.place = place
        if member.cls and classes.find_member(member.cls, "_apply"):
            unknown.forget_host_attributes(member)
        for value in member.attributes.values():
            if type(value) is Opaque:
                value.held_by = away_from_host(place)
    if away_from_host(place) and type(arguments.node) is ast.Call:
        frame.run.observations.late_moves += [
            LateMove(
                arguments.node,
                frame.scope(),
                place,
                module,
                was_idle,
                optimizer,
                optimizer.restored_in,
            )
            for optimizer in optimizers
        ]


def is_library_method(receiver: Instance, name: str) -> bool:
    return receiver.cls is None or (
        receiver.is_module and (name in _METHODS or receiver.contents is not None)
    )


def call_library_method(frame: Frame, receiver: Instance, name: str, arguments: Arguments) -> Value:
    if name == "__init__":
        initialise_base(frame, receiver, arguments)
        return NONE
    if not receiver.is_module:
        return unknown.call_on_library_object(frame, receiver, name, arguments)
    if name in moves.METHODS:
        moves.move_module(frame, receiver, name, arguments)
        return receiver
    if name in layers.CHAINING_METHODS:
        return receiver
    if name in ("forward", "generate"):
        return call_layer(frame, receiver, arguments)
    if name in _LISTS_TENSORS:
        weight = Tensor(receiver.place, SOME, has_graph=not frame.no_grad)
        return Sequence(None, Sequence([Opaque(), weight]) if "named" in name else weight)
    if name == "register_forward_pre_hook":  # which may move the inputs
        receiver.has_weights, receiver.place = False, ()
        return Opaque()
    if name in _REGISTERS:
        _register(frame, receiver, name, arguments)
        return NONE
    if receiver.contents is not None and name not in _OTHER_METHODS:
        result = containers.call_method(frame, receiver.contents, name, arguments)
        adopt_contents(receiver)
        return result
    if name in ("children", "modules"):
        child = Opaque()
        child.held_by = away_from_host(receiver.place)
        return Sequence(None, child)
    if name in _OTHER_METHODS or name.startswith(("save_", "named_", "flatten_", "resize_")):
        return Opaque()
    return unknown.call(frame, Opaque(), arguments)


def _register(frame: Frame, module: Instance, method: str, arguments: Arguments) -> None:
    name, value = arguments.get(0, "name"), arguments.get(1, "tensor", "param", "module") or NONE
    if type(value) is Instance:
        _own(module, value)
        if type(module.contents) is Sequence:
            module.contents = Sequence(None, element_of(Sequence([module.contents, value])))
            module.contents = Sequence(None, Opaque()) if type(name) is not Constant else None
    else:
        keep_on_host(value)
        module.has_weights |= type(value) is Tensor and value.certain
    if type(name) is Constant and type(name.value) is str:
        if frame.is_unconditional:
            module.always_set.add(name.value)
        module.attributes[name.value] = (
            WEIGHT if type(value) is Tensor else value if type(value) is Instance else Opaque()
        )
    elif type(value) is Instance:
        module.attributes[f"<{len(module.attributes)}>"] = value


def call_layer(frame: Frame, layer: Instance, arguments: Arguments) -> Value:
    """Call a module whose `forward` belongs to a library."""
    short = layer.kind.rpartition(".")[2]
    if short in layers.PARALLEL_WRAPPERS and layer.contents is not None:
        scattered = [
            (unknown.scattered(value, layer.place), None) for value, _ in arguments.positional
        ]
        return calls.call(frame, layer.contents, Arguments(arguments.node, list(scattered)))
    if type(layer.contents) is Sequence and layer.contents.items:
        value: Value = NONE
        for child in layer.contents.items:
            value = calls.call(frame, child, arguments)
            arguments = indirect(arguments.node, value)
        return value
    is_from_torch = layer.kind.startswith("torch.nn.")
    if is_from_torch and short not in layers.CONTAINERS:
        for value, _ in arguments.positional[: 2 if short.endswith("Loss") else 1]:
            prove_tensor(value, frame.block)
    if layer.has_weights or not is_from_torch or layer.contents is not None:
        result = meet_weights(frame, layer, arguments)
        for child in layer.attributes.values() if away_from_host(layer.place) else ():
            if type(child) is Instance and child.is_module and has_origins(child.place):
                calls.call(frame, child, indirect(arguments.node, result))  # added after the move
    else:
        result = meetings.combine(frame, arguments.node, meetings.tensors_among(arguments))
    if short.endswith("Loss"):
        reduction = getattr(layer.attributes.get("reduction"), "value", "mean")
        result.rank = 0 if reduction in ("mean", "sum") else None
    if short in layers.RETURNS_A_PAIR:
        return Sequence([result, Sequence([result, result]) if short == "LSTM" else result])
    if is_from_torch or layer.kind.startswith(("timm.", "segmentation_")):
        return result
    output = Opaque(result.place, SOME)
    output.is_output = True
    return output


def meet_weights(frame: Frame, layer: Instance, arguments: Arguments) -> Tensor:
    """Check a module's inputs against its weights."""
    inputs = [
        (leaf, node if leaf is value else None)
        for value, node in meetings.tensors_among(arguments)
        for leaf in leaves(value)
        if isinstance(leaf, Placed) and type(leaf) is not Device and leaf.place
    ]
    weights, place = Tensor(layer.place, SOME), away_from_host(layer.place)
    is_known = layer.has_weights
    callee = getattr(arguments.node, "func", None)
    for value, node in inputs:
        if not has_origins(value.place):
            if is_known and has_origins(layer.place):
                meetings.record(
                    frame, Contact.WEIGHTS, arguments.node, (weights, callee), (value, node)
                )
            elif place:
                connect(place, value.place)
            place = union(value.place, place) if value is inputs[0][0] else place
        elif not is_known or layer.cls is not None:
            unknown.lose_sight_of(value, frame.run.is_program)
            if place and value.rank:
                meetings.record(
                    frame, Contact.HANDOFF, arguments.node, (value, node), (weights, None)
                )
        elif not has_origins(layer.place):
            meetings.record(frame, Contact.OPERAND, arguments.node, (value, node), (weights, None))
    if not place and inputs and has_origins(layer.place):
        for value, _ in inputs:
            keep_on_host(value)
        place = meetings.tie_together([weights, *(value for value, _ in inputs)])
    return Tensor(place, SOME, has_graph=not frame.no_grad)


def make_parameter(arguments: Arguments) -> Tensor:
    data = arguments.get(0, "data") or NONE
    keep_on_host(data)  # its module's `.to()` will move it
    parameter = Tensor(
        away_from_host(data.place) if isinstance(data, Placed) else (), getattr(data, "rank", None)
    )
    parameter.is_parameter = True
    return parameter


def build_optimizer(frame: Frame, name: str, arguments: Arguments) -> Instance:
    assert type(arguments.node) is ast.Call
    optimizer = Instance(name, birth=Birth(arguments.node, frame.scope()))
    optimizer.contents = parameters = arguments.get(0, "params") or NONE
    for leaf in leaves(parameters):
        for origin in origins_of(getattr(leaf, "place", ())):
            if origin.step is Step.MODULE and origin.owner is not None:
                origin.owner.optimizers += (optimizer,)
    return optimizer
