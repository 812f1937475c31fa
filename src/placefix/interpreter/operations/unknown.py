"""Calls into code that the analysis cannot see. What goes in there is left alone."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.clues import Clue, Deed
from placefix.interpreter.definitions import Function, Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import (
    CallSite,
    Instance,
    Loader,
    Product,
    model_around,
    models_in,
    place_of,
)
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import callees, evidence, meetings, parts
from placefix.interpreter.operations.devices import enter_device
from placefix.interpreter.operations.escapes import (
    hand_over,
    hand_over_all,
    lose_sight_of,
    note_tensor_use,
)
from placefix.interpreter.operations.handling import note_reading
from placefix.interpreter.operations.weights import (
    kind_of,
    listed_weights,
    meet_weights,
)
from placefix.interpreter.places import (
    Symbol,
    derived_from,
    device_roots,
    is_chosen,
    is_off_host,
    may_be_on_host,
)
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SOME,
    TEXT,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    has_graph,
)
from placefix.model.blind_spot import Obstacle
from placefix.torchapi.layers import CHAINING_METHODS, LIST_LAYERS

_LAYERS = ("submodule", "embeddings", "encoder", "decoder")


def call(
    frame: Frame, arguments: Arguments, callee: Value = NONE, *, is_method: bool = False
) -> Value:
    if known := frame.machine.libraries.call_unknown(frame, arguments):
        return known
    reach = callees.note_call(frame, arguments, callee, is_method=is_method)
    result = _result_of(frame, arguments, callee)
    result.result_of = reach
    return result


def _result_of(frame: Frame, arguments: Arguments, callee: Value) -> Unknown:
    if (model := model_around(callee)) and model.place:  # such as `vgg.features`
        if kind_of(frame, model).has_only_layers:
            prove_tensor(arguments.get(0) or NONE, frame.branch)
        return Unknown(meet_weights(frame, model, arguments).place, SOME, is_output=True)
    inputs = meetings.placed_leaves(arguments)
    if isinstance(callee, Unknown) and _is_likely_a_model(callee, has_inputs=bool(inputs)):
        return _call_model(frame, callee, arguments, inputs)
    if any(is_chosen(value.place) and _is_data(value) for value, _ in inputs):
        frame.observations.on_device.add(frame.statement)  # the callee takes device tensors
    if isinstance(callee, Unknown) and (loss := evidence.possible_loss(frame, callee, arguments)):
        return loss
    hand_over_all(frame, arguments)
    if frame.run.is_program:
        is_constructor = isinstance(callee, Unknown) and callee.is_looked_up
        return evidence.product(frame, arguments) if is_constructor else Unknown()
    tensors = [value for value, _ in inputs if is_tensor(value, frame.branch) or _has_peer(value)]
    away = [value for value in tensors if is_off_host(value.place)]
    values = away or (*tensors, *(value for value, _ in inputs), callee)
    sources = tuple(root for value in values for root in place_of(value))
    # A callable that the project was given takes tensors to tensors; a foreign one may not.
    return Unknown(derived_from(sources, is_peer=bool(tensors) and isinstance(callee, Unknown)))


def call_opaque(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """A callable that the analysis knows by name, and that may do anything with its arguments."""
    return call(frame, arguments, Unknown())


def _has_peer(value: Placed) -> bool:
    """Whether it was found to share a tensor's device, as the result of such a call is."""
    return isinstance(root := value.place[0], Symbol) and bool(root.peers)


def leave_models(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """A library's function that may do anything with tensors, but moves no model."""
    for value, _ in arguments:
        note_reading(frame, value)
    others = [
        value for value, _ in arguments if not isinstance(value, Product) and not models_in(value)
    ]
    return call(
        frame, indirect(arguments.node, *others) if len(others) < len([*arguments]) else arguments
    )


def _is_data(value: Placed) -> bool:
    """Whether it is a moved input. An output may be passed on only to be brought to the host."""
    return not has_graph(value) and not (
        isinstance(value, Unknown) and (value.is_output or value.is_module)
    )


def _is_likely_a_model(callee: Unknown, *, has_inputs: bool) -> bool:
    """Whether it is an attribute of a model, or something that was moved or loaded."""
    is_loaded = may_be_on_host(callee.place) and has_inputs
    return bool(callee.held_by or callee.is_module or is_loaded or is_chosen(callee.place))


def _call_model(
    frame: Frame, callee: Unknown, arguments: Arguments, inputs: list[meetings.PlacedOperand]
) -> Unknown:
    node, home = arguments.node, callee.held_by or device_roots(callee.place)
    callee.is_module |= is_chosen(callee.place)
    away = [operand for operand in inputs if not may_be_on_host(operand[0].place)]
    sure = [operand for operand in away if is_tensor(operand[0], frame.branch)]
    beside = away[0][0].place if away else ()
    if may_be_on_host(callee.place) and sure:
        meetings.record(frame, Contact.WEIGHTS, node, (callee, arguments.callee_node), sure[0])
    evidence.note_first_input(frame, callee, arguments.get(0))
    for operand in inputs:
        if not may_be_on_host(operand[0].place):
            note_tensor_use(operand[0])
        elif is_chosen(home) and (operand is inputs[0] or operand[1] is None):
            meetings.record(frame, Contact.OPERAND, node, operand, (Tensor(home, SOME), None))
        elif operand[0].rank and home:
            other = sure[0] if sure else (Tensor((*home, *beside)), None)
            meetings.record(frame, Contact.HANDOFF, node, operand, other)
        else:
            hand_over(frame, operand[0])
    for value, _ in arguments:
        if isinstance(value, Instance | Loader):
            lose_sight_of(value)
    if not inputs and callee.held_by:
        return Unknown()  # it is given no tensor, so it may be anything but a layer
    if is_chosen(home):
        return Unknown(home, SOME, is_output=True)
    if callee.is_module and frame.run.is_program and is_chosen(beside):
        return Unknown(beside, SOME, is_output=True)
    return Unknown((Symbol(peers=(*beside, *home)),) if beside or home else (), is_output=True)


def call_method(
    frame: Frame, receiver: Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    """A method of something that is not known to be a tensor, by what such a name mostly means."""
    first = arguments.get(0)
    match func.attr:
        case "item" if first is None:
            return NUMBER
        case "items" | "values" if first is None:
            item = parts.part_of(frame, receiver, parts.ANY_ITEM, is_item=True)
            return Sequence(None, Sequence([TEXT, item]) if func.attr == "items" else item)
        case "update" if isinstance(first, Mapping):
            for item_key, value in first.items.items():
                parts.replace_part(frame, receiver, f"[{item_key!r}]", value)
            return NONE
        case "get" | "pop" if isinstance(key := constant_of(first), str):
            code = f"[{key!r}]" if f"[{key!r}]" in (receiver.parts or ()) else f"<{key}>"
            return parts.as_part(frame, parts.part_of(frame, receiver, code), arguments.node)
        case name if name in CHAINING_METHODS and (name != "apply" or receiver.is_module):
            receiver.is_module |= name in ("train", "eval") and first is None
            return receiver
        case "parameters" | "named_parameters":
            receiver.is_module = True
            if not receiver.inside and not receiver.held_by:
                frame.note_blind_spot(func.value, Obstacle.MODEL)
            return listed_weights(frame, receiver.held_by or receiver.place, func.attr)
        case "buffers" | "named_buffers" if frame.run.is_program and not receiver.inside:
            frame.observations.clues.add(Clue(Deed.MINDS_BUFFERS))
        case "children" if receiver.inside:
            return Sequence(None, Unknown(held_by=receiver.held_by, inside=receiver.inside))
        case name if name in LIST_LAYERS:
            layer = Unknown(held_by=receiver.held_by, layer_of=receiver)
            return Sequence(None, Sequence([TEXT, layer]) if name.startswith("named_") else layer)
        case name if name == "forward" or (name == "generate" and receiver.inside):
            return call(frame, arguments, receiver)
        case "enter_context" if first is not None:
            enter_device(frame, first, arguments.node)
        case name if (
            name.startswith("get_") and name.endswith(_LAYERS) and is_chosen(receiver.place)
        ):
            return Unknown(held_by=receiver.place)
        case "step" if isinstance(first, Function | Method):  # an optimizer, with a closure
            return frame.call(first, indirect(arguments.node))
        case "backward":
            evidence.note_backward(frame, receiver)
        case "info" | "debug" | "warning" if not receiver.held_by:  # a logger only looks
            return NONE
        case "astype":
            return ARRAY
        case "tocsr" | "tocoo" | "tocsc" | "tolil" | "toarray" | "todense":  # SciPy's
            receiver.may_be_array = True
            return ARRAY
        case "load_state_dict":  # which copies across devices
            return Unknown()
        case "tolist":
            return Unknown()
        case "add" | "update" if receiver.held_by and not receiver.is_module:  # a meter, say
            hand_over_all(frame, arguments)
            return Unknown()
        case "append" | "extend" if not receiver.held_by:
            hand_over_all(frame, arguments)
            return NONE
    if method := (receiver.parts or {}).get(f".{func.attr}"):
        return frame.call(method, arguments)
    if receiver.is_module and is_chosen(receiver.place):
        frame.observations.on_device.add(frame.statement)  # its methods take device tensors
    is_located = is_chosen(receiver.place) or may_be_on_host(receiver.place)
    callee = Unknown(() if is_located else receiver.place, held_by=receiver.held_by)
    # A class of a module or of a recipe, unlike `from_pretrained`, builds on the host.
    callee.is_looked_up = receiver.is_looked_up and not func.attr.startswith(("from_", "load"))
    return call(frame, arguments, callee, is_method=True)


def library_object(frame: Frame, kind: str, arguments: Arguments) -> Instance:
    """An object that keeps its arguments out of sight."""
    hand_over_all(frame, arguments)
    return Instance(kind, call_site=CallSite(arguments.call))
