"""`torch.nn`."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.clues import ANY_NAME, Clue, Deed
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import (
    CallSite,
    Instance,
    Model,
    is_in_forward,
    models_in,
    place_of,
)
from placefix.interpreter.observations import Need
from placefix.interpreter.operations import creation, host, meetings, unknown
from placefix.interpreter.operations.devices import default_gpu, given_place
from placefix.interpreter.operations.escapes import keep_on_host, moved_copy, note_generator
from placefix.interpreter.operations.handling import note_models_given, note_reading
from placefix.interpreter.operations.layers import initialise
from placefix.interpreter.operations.models import forget_moves, start_on_host, take_weights_to
from placefix.interpreter.operations.tensors import reduction_in
from placefix.interpreter.origins import origins_in
from placefix.interpreter.places import device_roots, is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.values import (
    FALSE,
    NONE,
    SOME,
    TRUE,
    Sequence,
    Tensor,
    Unknown,
    Value,
    rank_of,
)
from placefix.semantic.definitions import attributes_assigned
from placefix.semantic.nodes import attribute_name, is_path, receiver_of
from placefix.torchapi import layers


def layer(frame: Frame, name: str, arguments: Arguments) -> Model:
    made = Model(name, call_site=CallSite(arguments.call), returns_tensor=True)
    short = name.rpartition(".")[2]
    given = [value for value, _ in arguments if isinstance(value, Tensor) and value.rank != 0]
    if short in layers.CONTAINERS or short in layers.PARALLEL_WRAPPERS:
        initialise(frame, start_on_host(frame, made), arguments)
        return made
    note_models_given(frame, arguments)
    if short in layers.WITH_WEIGHTS or (given and short in layers.WEIGHTED_LOSSES):
        if (place := given_place(frame, arguments)) is not None:
            made.place = place
        elif given and not may_be_on_host(given[0].place):
            made.place = given[0].place
        elif all(isinstance(spread, Sequence) for spread in arguments.spread):
            start_on_host(frame, made)
        is_affine = all(arguments.get(None, key) is not FALSE for key in layers.AFFINE_KEYWORDS)
        options = (arguments.get(None, key) for key in layers.AFFINE_KEYWORDS)
        made.history.learns_by_option = any(one not in (None, TRUE) for one in options)
        keeps_statistics = arguments.get(None, "track_running_stats") is not FALSE
        made.has_weights = is_affine or ("BatchNorm" in short and keeps_statistics)
        made.learns = is_affine and short not in layers.WEIGHTED_LOSSES
    made.history.borrowed = tuple(origins_in(Sequence([*given])))
    if short.endswith("Loss") and (reduction := reduction_in(arguments, 0)):
        made.attributes["reduction"] = reduction
    return made


def embedding_of(frame: Frame, name: str, arguments: Arguments) -> Model | None:
    """`nn.Embedding.from_pretrained(table)`, which is where its table is."""
    table = arguments.get(0, "embeddings")
    if not isinstance(table, Tensor) or not table.place:
        return None
    keep_on_host(table)  # until the model moves
    made = Model(name.removesuffix(".from_pretrained"), call_site=CallSite(arguments.call))
    made.has_weights = made.learns = made.returns_tensor = True
    made.place, made.history.borrowed = table.place, tuple(origins_in(table))
    return start_on_host(frame, made) if may_be_on_host(table.place) else made


def parameter(frame: Frame, _name: str, arguments: Arguments) -> Tensor:
    data = arguments.get(0, "data") or NONE
    place = place_of(data)
    if _is_moved_by_its_model(frame, arguments.node):
        # `Parameter(w).to(device)` stays a parameter only if `w` is on the device already.
        if not _is_moved_at_once(frame, arguments.node) and not _is_for_any_caller(frame):
            keep_on_host(data)
        place = device_roots(place)
    is_unregistered = not place and is_on_host(place_of(data))
    return Tensor(place, rank_of(data), is_parameter=True, is_unregistered=is_unregistered)


def _is_for_any_caller(frame: Frame) -> bool:
    """Whether a plain object's method makes it, which a `forward` may call after the move."""
    is_plain = type(frame.context.receiver) is Instance and not frame.context.is_initialising
    return is_plain and frame.caller is None


def _is_moved_at_once(frame: Frame, parameter: ast.expr) -> bool:
    statement = frame.statement
    return (
        isinstance(statement, ast.Assign)
        and receiver_of(statement.value, "to", "cuda") is parameter
    )


def _is_moved_by_its_model(frame: Frame, parameter: ast.expr) -> bool:
    """Not if it is free-standing, only an operand, or made once the model has moved."""
    statement, model = frame.statement, frame.context.receiver
    value = statement.value if isinstance(statement, ast.Assign) else None
    if isinstance(value, ast.BinOp) and parameter in (value.left, value.right):
        return False
    if is_in_forward(frame.context) and not frame.context.is_initialising:
        return value is not parameter
    if isinstance(model, Model) and not frame.context.is_initialising:
        return not (is_chosen(model.place) and value is parameter)
    is_in_object = any(_may_move(context.receiver) for context in frame.context.stack())
    return is_in_object or not frame.run.is_program or value is not parameter


def _may_move(owner: Value | None) -> bool:
    """Whether it may take its parameters along to a device, as a plain agent or trainer cannot."""
    if type(owner) is not Instance or owner.cls is None:
        return owner is not None
    return bool(owner.cls.library_bases or owner.cls.may_be_a_model or owner.cls.member("to"))


def inherited_call(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    """`nn.Module.__call__(self, x)`, or `nn.Module.cpu(self)`."""
    model, inputs = arguments.get(0), arguments.with_positional(arguments.positional[1:])
    method = name.rpartition(".")[2]
    return frame.call(Method(model, method), inputs) if isinstance(model, Model) else None


def data_parallel(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """It scatters the inputs, but unlike the class leaves it to the program to move the model."""
    gpu, given = default_gpu(frame, is_hard_coded=False), arguments.get(1, "inputs") or NONE
    is_tuple = isinstance(given, Sequence) and not given.is_list and given.items is not None
    inputs = given.members() if isinstance(given, Sequence) and is_tuple else [given]
    scattered = indirect(arguments.node, *(moved_copy(one, gpu) for one in inputs))
    if options := arguments.get(5, "module_kwargs"):
        scattered.spread.append(moved_copy(options, gpu))
    return frame.call(arguments.get(0, "module") or NONE, scattered)


def first_argument(_frame: Frame, _name: str, arguments: Arguments) -> Value:
    first = arguments.get(0, "data", "tensor", "module", "model") or Unknown()
    note_generator(first, arguments)
    return first


def reparametrise(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`weight_norm`, `prune` and their like, after which a layer computes its `weight`."""
    layer, node = arguments.operand(0, "module") or (Unknown(), None)
    named = {attribute_name(node or arguments.node), *attributes_assigned([frame.statement])} - {""}
    if not named and frame.run.is_program and isinstance(layer, Unknown):
        named = {ANY_NAME}
    frame.observations.clues.update(Clue(Deed.REPLACES_A_WEIGHT, one) for one in named)
    return layer if name.endswith("_norm") else takes_buffers(frame, name, arguments)


def takes_buffers(frame: Frame, name: str, arguments: Arguments) -> Value:
    note_models_given(frame, arguments)
    return unknown.leave_models(frame, name, arguments)


def gradient_norm(_frame: Frame, _name: str, arguments: Arguments) -> Value:
    return Tensor(place_of(next(iter(leaves(arguments.get(0) or NONE)), NONE)), 0)


def joined_weights(frame: Frame, _name: str, arguments: Arguments) -> Value:
    note_reading(frame, arguments.get(0) or NONE)
    return Tensor(place_of(next(iter(leaves(arguments.get(0) or NONE)), NONE)), 1, has_graph=True)


def spread_over_weights(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """`vector_to_parameters`, which takes each of them to the vector's device."""
    place = place_of(arguments.get(0, "vec"))
    weights, listing = arguments.operand(1, "parameters") or (NONE, None)
    owner = receiver_of(listing, "parameters") if listing else None
    models = models_in(frame.evaluate(owner)) if owner and is_path(owner) else []
    for model in models:
        take_weights_to(frame, model, place, arguments.node)
    if not models and not is_chosen(place) and not any(origins_in(weights)):
        forget_moves(frame, arguments.node)
    return NONE


def pack(frame: Frame, name: str, arguments: Arguments) -> Value:
    """The helpers of `torch.nn.utils.rnn`."""
    lengths = arguments.operand(1, "lengths") if name.endswith("pack_padded_sequence") else None
    if lengths and not isinstance(lengths[0], Sequence):  # whose items are read as numbers
        host.require(frame, Need.LENGTHS, arguments.node, lengths)
    data = meetings.tensors_among(arguments.positional[:1])[:1]  # the others are copied
    packed = meetings.combine(frame, arguments.node, data)
    packed.rank, packed.is_packed = SOME, ".pack_" in name
    if name.endswith("pad_packed_sequence"):
        return Sequence([packed, Tensor((creation.inside(frame, arguments.node),), 1)])
    return packed
