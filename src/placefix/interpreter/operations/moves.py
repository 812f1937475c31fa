"""The methods that move tensors and models between devices."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contexts import CLOCK
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Batch, Model, Product, Weights, is_with_weights, models_in
from placefix.interpreter.observations import Contact, Departure, PlainMove
from placefix.interpreter.operations import conditional_moves, evidence, groups, parts
from placefix.interpreter.operations.devices import destination, tensor_type_name
from placefix.interpreter.operations.escapes import keep_on_host, lose_sight_of, note_tensor_use
from placefix.interpreter.operations.models import forget_moves, relocate
from placefix.interpreter.origins import (
    Assigned,
    Conversion,
    DiscardedMove,
    Factory,
    Origin,
    Part,
    beginnings_of,
    has_parts,
    origins_of,
)
from placefix.interpreter.places import (
    Place,
    Symbol,
    device_roots,
    is_chosen,
    is_off_host,
    is_on_host,
    may_be_on_host,
)
from placefix.interpreter.proofs import is_tensor, prove_tensor, was_ever_a_tensor
from placefix.interpreter.values import (
    DEFAULT_CPU,
    NUMBER,
    Device,
    Tensor,
    TypeName,
    Unknown,
    Value,
    has_graph,
    is_device,
    widened,
)
from placefix.semantic.nodes import method_of
from placefix.torchapi.creation import DTYPES_OF_LEGACY


def move_model(frame: Frame, model: Model, method: str, arguments: Arguments) -> None:
    if arguments.get(0, "device") is DEFAULT_CPU and is_on_host(model.place):
        return  # the caller did not ask for it
    _note_setting(frame, arguments.get(0, "device"))
    place = destination(frame, method, arguments)
    if place is None:
        return
    if frame.mode.may_be_cpu_path and may_be_on_host(place):
        conditional_moves.note_way_out(frame, model)
        return
    if frame.state.has_ties and may_be_on_host(place):
        forget_moves(frame, arguments.node)
    model.history.is_offloaded |= may_be_on_host(place) and _is_away_from_the_rest(model)
    earlier = frame.state.departures.get(model)
    left = (earlier.place if earlier else model.place) if may_be_on_host(place) else ()
    if may_be_on_host(place) and frame.branch and not may_be_on_host(model.place):
        place = ()  # it may come back, or never have left
    _note_move(frame, arguments, place)
    groups.move_member(
        frame, model, conditional_moves.of_model(frame, model, place), arguments.node
    )
    if is_chosen(left) and frame.run.is_program:
        frame.state.departures[model] = Departure(arguments.node, frame.snapshot(), left)


def _is_away_from_the_rest(part: Model) -> bool:
    """Not a model in its own right, which something else was built around."""
    whole, built = part.parent, part.call_site and part.call_site.snapshot
    if whole is None or not is_on_host(whole.place) or is_on_host(part.place):
        return False
    return whole.cls is None or not built or built.context.is_initialising


def _note_setting(frame: Frame, device: Value | None) -> None:
    """An `options.device` that a program puts its model on is its choice, whoever set it."""
    is_read = isinstance(device, Device) and device.first_read is not None
    if isinstance(device, Device) and is_read and frame.run.is_program and not frame.is_in_model:
        is_open = is_off_host(device.place) and not is_chosen(device.place)
        device.place = (Symbol(is_chosen=True, peers=device.place),) if is_open else device.place


def move(
    frame: Frame, receiver: Tensor | Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    if func.attr == "type" and not arguments.positional and not arguments.keywords:
        return TypeName(receiver.place)
    note_tensor_use(receiver)
    if func.attr in ("type_as", "pin_memory") or receiver.is_tensor_or_none:
        prove_tensor(receiver, frame.branch)
    place = destination(frame, func.attr, arguments)
    if place is not None and _only_takes_a_dtype(frame, receiver, arguments.get(0)):
        place = None
    if func.attr == "cpu":
        _note_fetch(frame, receiver, arguments.node)
    if frame.mode.may_be_cpu_path and func.attr == "cpu" and is_on_host(receiver.place):
        place = None  # which says nothing of where the other path wants it
    if isinstance(receiver, Unknown) and has_parts(receiver.place):
        receiver.has_shape = True  # unlike a list or a string
    if isinstance(receiver, Product) and place is not None:
        receiver.call_site = None
    if is_chosen(place or ()):
        evidence.note_move(frame, receiver)
        evidence.note_moved_input(frame, receiver)
        for one in origins_of(receiver.place) if frame.run.is_program else ():
            if isinstance(one, Factory) and one.is_from_data and one.rank != 0:
                frame.state.data_movers.add(one.context)
    if func.attr == "pin_memory" and may_be_on_host(receiver.place):  # on its way to a device
        place = (frame.origin(Conversion, arguments.node),)
        keep_on_host(receiver)  # only a host tensor can be pinned
        for origin in origins_of(receiver.place):
            origin.note_move()
    for root in place if place and func.attr == "type" and is_off_host(receiver.place) else ():
        if isinstance(root, Conversion):
            root.dtype = DTYPES_OF_LEGACY.get(tensor_type_name(arguments.get(0)))
    is_discarded = arguments.node in _discarded_by(frame.statement)
    is_sure = isinstance(receiver, Tensor) or is_tensor(receiver, frame.branch)
    starts = beginnings_of(receiver.place) if place is not None else []
    batches = [start for start in starts if isinstance(start, Batch)]
    for batch in batches if _is_taken_out_by_a_model(frame, receiver.place) else ():
        batch.is_moved_by_model = True
    may_be_in_place = any(batch.loader.yields_objects for batch in batches) or (
        bool(starts) and frame.context.module.role.uses_dgl
    )
    if is_discarded and not is_sure and may_be_in_place:
        lose_sight_of(receiver)
        return _moved_in_place(receiver, ())
    for origin in origins_of(receiver.place) if place is not None else ():
        if is_discarded and (is_sure or batches):
            origin.usage.gets_gradient |= isinstance(receiver, Tensor) and receiver.is_parameter
            if device_roots(place or ()):
                origin.discarded_move = _discarded(frame, func, arguments, origin)
        elif not isinstance(origin, Weights) and not may_be_on_host(place or ()):
            origin.note_move()
    _note_move(frame, arguments, place or ())
    conditional_moves.note_second_move(receiver.place, place or ())
    if place is None:
        place = receiver.place
    else:
        place = conditional_moves.of_tensor(frame, parts.beside(frame, place, arguments.node))
    if is_sure or isinstance(receiver, Tensor):
        is_packed = isinstance(receiver, Tensor) and receiver.is_packed
        return Tensor(place, receiver.rank, has_graph=has_graph(receiver), is_packed=is_packed)
    whole = receiver.inside or (receiver.layer_of if is_off_host(place) else None)
    if whole and func.attr in ("to", "cuda"):
        lose_sight_of(whole)  # a part of it has moved
    if (is_discarded or receiver.layer_of) and may_be_on_host(place):
        _send_layer_to_host(frame, receiver, arguments.node)
    if is_discarded and not batches:  # only a model's `.to()` is of any use as a statement
        receiver.is_module = True
        place = () if groups.is_one_of_many(frame, receiver, func.value) else place
        is_fallback = frame.mode.may_be_cpu_path and may_be_on_host(place)
        return receiver if is_fallback else _moved_in_place(receiver, place)
    moved = Unknown(place, receiver.rank, basis=receiver, is_module=receiver.is_module)
    moved.has_shape = receiver.has_shape or bool(batches)
    return moved


def _only_takes_a_dtype(frame: Frame, table: Tensor | Unknown, like: Value | None) -> bool:
    """As `table.type_as(self.weight)` does in `__init__`. It will not follow the weight's move."""
    is_weight = isinstance(like, Tensor) and like.has_graph and not device_roots(like.place)
    is_new = is_weight and is_on_host(table.place) and not is_with_weights(table.place)
    return is_new and frame.is_in_model and frame.context.is_initialising


def _send_layer_to_host(frame: Frame, layer: Unknown, call: ast.expr) -> None:
    if models := models_in(layer.inside):
        for model in models:
            relocate(frame, model, (), call)
    elif (layer.layer_of or is_chosen(layer.held_by)) and not frame.mode.may_be_cpu_path:
        forget_moves(frame, call)


def _is_taken_out_by_a_model(frame: Frame, part: Place) -> bool:
    origins = origins_of(part) if frame.is_in_model and has_parts(part) else ()
    return any(type(one) is Part and one.context is frame.context for one in origins)


def _note_fetch(frame: Frame, tensor: Tensor | Unknown, call: ast.expr) -> None:
    """After an update that failed, a tensor counts as on the device, so this may be one such."""
    met = frame.observations.meetings if is_chosen(tensor.place) else ()
    updated = (one.stray for one in met if one.contact is Contact.TARGET)
    for origin in (origin for value in (tensor, *updated) for origin in origins_of(value.place)):
        origin.usage.fetches |= {(frame.context.module, call)}


def _note_move(frame: Frame, arguments: Arguments, place: Place) -> None:
    if not frame.run.is_program or not is_chosen(place):
        return
    if not arguments.keywords.keys() <= {"device", "non_blocking"}:
        return
    given = [value for value, _ in arguments.positional]
    given += filter(None, [arguments.get(None, "device")])
    is_device_only = all(is_device(value) or widened(value) is NUMBER for value in given)
    method = method_of(arguments.node)
    if method == "cuda" or (method == "to" and is_device_only):
        frame.observations.moves.append(PlainMove(arguments.call, frame.snapshot(), place))


def _moved_in_place(receiver: Tensor | Unknown, place: Place) -> Value:
    receiver.place = place
    if isinstance(receiver, Unknown):
        receiver.parts, receiver.moved_at = None, next(CLOCK)
        receiver.held_by = () if may_be_on_host(place) else receiver.held_by
    return receiver


def _discarded_by(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.Expr(ast.Tuple(parts) | ast.List(parts)):
            return parts
        case ast.Expr(value):
            return [value]
    return []


def _discarded(
    frame: Frame, func: ast.Attribute, arguments: Arguments, origin: Origin
) -> DiscardedMove:
    # Rebinding a loop's variable would not reach the tensor that is used later.
    name = func.value.id if isinstance(func.value, ast.Name) else None
    is_unpacked = isinstance(origin, Part) and origin.variable == name
    is_of_original = (
        is_unpacked or isinstance(origin, Assigned) or name not in frame.notes.loop_variables
    )
    whole = frame.statement.value if isinstance(frame.statement, ast.Expr) else None
    siblings = whole if isinstance(whole, ast.Tuple) else None
    casts = isinstance(first := arguments.get(0), Tensor | Unknown) and was_ever_a_tensor(first)
    return DiscardedMove(
        arguments.node, func.value, siblings, frame.snapshot(), casts, is_of_original
    )
