"""Calls into code that the analysis cannot see. Unknown means silence."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import Path, leaves, map_leaves, note_tensor_use, origins_in
from placefix.interpreter.facts import Contact
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import (
    creation,
    families,
    host,
    layer_calls,
    meetings,
    moves,
    parts,
)
from placefix.interpreter.places import (
    OriginKind,
    Place,
    Symbol,
    derived_from,
    device_roots,
    has_origins,
    is_chosen,
    origins_of,
)
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    SOME,
    Device,
    Instance,
    IterableWrapper,
    Loader,
    Mapping,
    Partial,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import ecosystem
from placefix.torchapi.layers import CHAINING_METHODS


def lose_sight_of(value: Value, may_need_host: bool = True) -> None:
    """The value goes where anything may happen to it.

    Within a library that is nearly always more tensor code, which works on any device.
    """
    for leaf in leaves(value):
        if isinstance(leaf, Placed):
            note_tensor_use(leaf)
            for origin in origins_of(leaf.place):
                origin.escapes |= may_need_host
        elif type(leaf) is Partial:
            for given, _ in leaf.given:
                lose_sight_of(given, may_need_host)
        elif type(leaf) is Loader:
            leaf.escapes = True
        elif type(leaf) is Instance and leaf.is_module and has_origins(leaf.place):
            for member in families.family(leaf):  # it may well be moved there
                for origin in origins_of(member.place):
                    origin.moved = True
                member.place = ()


def out_of_sight(arguments: Arguments) -> Arguments:
    """The arguments after code that may have moved them."""

    def forget(operand: Operand) -> Operand:
        return scattered(operand[0], ()), None

    unseen = arguments.with_positional([forget(operand) for operand in arguments.positional])
    unseen.keywords = {name: forget(operand) for name, operand in arguments.keywords.items()}
    return unseen


def forget_host_attributes(owner: Instance) -> None:
    """The object's attributes are handled as a whole, which is how its own `.to()` moves them."""
    for name, value in owner.attributes.items():
        if isinstance(value, Placed | Sequence | Mapping) and any(origins_in(value)):
            owner.attributes[name] = Unknown()


def hand_over(frame: Frame, arguments: Arguments) -> None:
    for value, _ in arguments:
        lose_sight_of(value, frame.run.is_program)


def call(frame: Frame, callee: Value, arguments: Arguments) -> Value:
    if arguments.constant("return_tensors") == "pt":
        encoded = Unknown(creation.on_host(frame, OriginKind.CONVERSION, arguments), SOME)
        origins_of(encoded.place)[0].holds_parts = True
        return encoded
    if type(callee) is Instance and callee.kind.startswith("torchvision.transforms."):
        return _transform(frame, callee, arguments)
    if type(callee) is Unknown and callee.inside and callee.inside.place:
        return _call_part(frame, callee.inside, arguments)
    inputs = [
        (leaf, node if leaf is value else None)
        for value, node in arguments
        for leaf in leaves(value)
        if isinstance(leaf, Placed) and leaf.place and type(leaf) is not Device
    ]
    if type(callee) is Unknown and _is_module_call(callee, inputs):
        return _call_module(frame, callee, arguments, inputs)
    hand_over(frame, arguments)
    tensors = [value for value, _ in inputs if is_tensor(value, frame.block)]
    values = (*tensors, *(value for value, _ in inputs), callee)
    sources = tuple(root for value in values for root in getattr(value, "place", ()))
    # A callable that the project was given takes tensors to tensors; a foreign one may not.
    is_peer = bool(tensors) and type(callee) is Unknown
    return Unknown(() if frame.run.is_program else derived_from(sources, is_peer=is_peer))


def _call_part(frame: Frame, model: Instance, arguments: Arguments) -> Value:
    """Call a part of a library's model, such as `vgg.features`, which is where that model is."""
    output = Unknown(layer_calls.meet_weights(frame, model, arguments).place, SOME)
    output.is_output = True
    return output


def _is_module_call(callee: Unknown, inputs: list[meetings.PlacedOperand]) -> bool:
    is_loaded_model = has_origins(callee.place) and bool(inputs)
    return bool(callee.held_by or callee.is_module or is_loaded_model or is_chosen(callee.place))


def _call_module(
    frame: Frame, callee: Unknown, arguments: Arguments, inputs: list[meetings.PlacedOperand]
) -> Value:
    """Call what is probably a module: an attribute of one, or something that was moved."""
    node, func = arguments.node, getattr(arguments.node, "func", None)
    home = callee.held_by or device_roots(callee.place)
    away = [o for o in inputs if not has_origins(o[0].place)]
    sure = [o for o in away if is_tensor(o[0], frame.block)]
    if has_origins(callee.place) and sure:
        meetings.record(frame, Contact.WEIGHTS, node, (callee, func), sure[0])
    for operand in inputs:
        if not has_origins(operand[0].place):
            note_tensor_use(operand[0])
        elif is_chosen(home) and (operand is inputs[0] or operand[1] is None):
            meetings.record(frame, Contact.OPERAND, node, operand, (Tensor(home, SOME), None))
        elif operand[0].rank and home:
            other = (
                sure[0] if sure else (Tensor((*home, *(away[0][0].place if away else ()))), None)
            )
            meetings.record(frame, Contact.HANDOFF, node, operand, other)
        else:
            lose_sight_of(operand[0], frame.run.is_program)
    for value, _ in arguments:
        if type(value) in (Instance, Loader):
            lose_sight_of(value)
    if not inputs and callee.held_by:
        return Unknown()  # it is given no tensor, so it may be anything but a layer
    if is_chosen(home):
        output = Unknown(home, SOME)
    else:
        symbol = Symbol()
        symbol.peers = (*(away[0][0].place if away else ()), *home)
        output = Unknown((symbol,) if symbol.peers else ())
    output.is_output = True
    return output


def _transform(frame: Frame, transform: Instance, arguments: Arguments) -> Value:
    picture = arguments.get(0)
    if type(picture) is Tensor:
        return Tensor(picture.place, SOME)
    makes_tensors = transform.kind.rpartition(".")[2] in ecosystem.HOST_TRANSFORMS
    if makes_tensors and not (getattr(picture, "place", ()) and frame.run.is_program):
        return Unknown(creation.on_host(frame, OriginKind.CONVERSION, arguments), SOME)
    return Unknown()


def call_on_opaque(
    frame: Frame, receiver: Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    name = func.attr
    if name in CHAINING_METHODS and (name != "apply" or receiver.is_module):
        return receiver
    if name == "parameters":
        receiver.is_module = True
        place = receiver.held_by or receiver.place
        return Sequence(None, Tensor(place, SOME, has_graph=not frame.no_grad))
    if name in ("forward", "generate"):
        return call(frame, receiver, arguments)
    if name == "enter_context" and arguments.positional:
        moves.enter(frame, arguments.positional[0][0], arguments.node)
    if name in ("astype", "tolist"):
        return ARRAY if name == "astype" else Unknown()
    if name in ("append", "extend") and not receiver.held_by:
        hand_over(frame, arguments)
        return NONE
    callee = Unknown(
        () if is_chosen(receiver.place) or has_origins(receiver.place) else receiver.place
    )
    callee.held_by = receiver.held_by
    if receiver.parts and f".{name}" in receiver.parts:
        return call(frame, parts.part_of(frame, receiver, f".{name}"), arguments)
    return call(frame, callee, arguments)


def call_on_library_object(
    frame: Frame, receiver: Instance, name: str, arguments: Arguments
) -> Value:
    package = receiver.kind.partition(".")[0]
    if package in ecosystem.HOST_LIBRARIES:
        if package != "matplotlib" or name in ecosystem.HOST_METHODS_OF_AXES:
            host.read_arguments(frame, arguments)
        if receiver.kind == host.AXES and name in ("flatten", "ravel", "reshape", "twinx"):
            return receiver
        is_random_array = package == "numpy" and (
            "size" in arguments.keywords or len(arguments.positional) > 2
        )
        return ARRAY if is_random_array else Unknown()
    if receiver.kind.startswith("torch.optim."):
        if name == "load_state_dict":
            receiver.restored_in = frame.snapshot()
        return Unknown()
    if receiver.kind.endswith("GradScaler"):
        return (arguments.get(0, "outputs") if name == "scale" else None) or Unknown()
    if receiver.kind == "torch.Generator" and name == "manual_seed":
        return receiver
    return call(frame, NONE, arguments)


def call_on_stream(
    frame: Frame, receiver: IterableWrapper, name: str, arguments: Arguments
) -> Value:
    if name == "per_device_loader" and type(arguments.node) is ast.Call:
        place = getattr(arguments.get(0, "device"), "place", ()) or receiver.place
        return IterableWrapper(f"{receiver.kind}.{name}", arguments.node, receiver.sources, place)
    return Unknown()


def scattered(value: Value, place: Place) -> Value:
    """What a wrapper that moves its inputs hands on."""

    def move(leaf: Value, _path: Path) -> Value:
        lose_sight_of(leaf)
        return leaf.at(place) if isinstance(leaf, Placed) else leaf

    return map_leaves(value, move)
