"""Calls to modules, and to the methods that they inherit from PyTorch."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import keep_on_host, leaves
from placefix.interpreter.facts import Contact
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import building, containers, families, meetings, moves, unknown
from placefix.interpreter.places import (
    OriginKind,
    beginnings_of,
    connect,
    device_roots,
    has_origins,
    is_chosen,
    union,
)
from placefix.interpreter.proofs import prove_tensor
from placefix.interpreter.python import calls
from placefix.interpreter.values import (
    NONE,
    SOME,
    Device,
    Instance,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import layers
from placefix.torchapi.operations import OPERATIONS, operation

_LISTS_TENSORS = frozenset({"parameters", "buffers", "named_parameters", "named_buffers"})
_REGISTERS = frozenset({"register_buffer", "register_parameter", "add_module"})
_OTHER_METHODS = frozenset({"state_dict", "load_state_dict", "zero_grad", "children", "modules"})
_MOVES = {name for name, record in OPERATIONS.items() if record.moves}
_METHODS = _MOVES | layers.CHAINING_METHODS | _LISTS_TENSORS | _REGISTERS | _OTHER_METHODS


def is_library_method(receiver: Instance, name: str) -> bool:
    return receiver.cls is None or (
        receiver.is_module and (name in _METHODS or receiver.contents is not None)
    )


def call_library_method(frame: Frame, receiver: Instance, name: str, arguments: Arguments) -> Value:
    if name == "__init__":
        building.initialise_base(frame, receiver, arguments)
        return NONE
    if not receiver.is_module:
        return unknown.call_on_library_object(frame, receiver, name, arguments)
    if operation(name).moves:
        moves.move_module(frame, receiver, name, arguments)
        return receiver
    if name in layers.CHAINING_METHODS:
        return receiver
    if name in ("forward", "generate"):
        return call_layer(frame, receiver, arguments)
    if name in _LISTS_TENSORS:
        weight = Tensor(receiver.place, SOME, has_graph=not frame.no_grad)
        return Sequence(None, Sequence([Unknown(), weight]) if "named" in name else weight)
    if name in ("register_forward_pre_hook", "register_forward_hook"):
        receiver.hooks += ((name, arguments.get(0, "hook") or NONE),)
        return Unknown()
    if name == "state_dict" and is_chosen(receiver.place):
        return Mapping({}, Tensor(device_roots(receiver.place), SOME))
    if name in _REGISTERS:
        families.register(frame, receiver, arguments)
        return NONE
    if receiver.contents is not None and name not in _OTHER_METHODS:
        result = containers.call_method(frame, receiver.contents, name, arguments)
        families.adopt_contents(receiver)
        return result
    if name in ("children", "modules"):
        child = Unknown()
        child.held_by = device_roots(receiver.place)
        child.inside = receiver if receiver.cls is None else None
        return Sequence(None, child)
    if name in _OTHER_METHODS or name.startswith(("save_", "named_", "flatten_", "resize_")):
        return Unknown()
    return unknown.call(frame, Unknown(), arguments)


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
    if short == "CTCLoss":
        result = Tensor(getattr(arguments.get(0, "log_probs"), "place", ()))
    elif layer.has_weights or not is_from_torch or layer.contents is not None:
        result = meet_weights(frame, layer, arguments)
        for child in layer.attributes.values() if device_roots(layer.place) else ():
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
    output = Unknown(result.place, SOME)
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
    weights, place = Tensor(layer.place, SOME), device_roots(layer.place)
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
        # Unmoved batches do not count: they are the same mistake as an unmoved model.
        starts = (start for value, _ in inputs for start in beginnings_of(value.place))
        if any(start.step not in (OriginKind.BATCH, OriginKind.MODULE) for start in starts):
            layer.host_runs += (frame,)
        place = meetings.tie_together([weights, *(value for value, _ in inputs)])
    return Tensor(place, SOME, has_graph=not frame.no_grad)
