"""What a program's use of an unknown value shows it to be: a model, or a batch on the host."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.clues import Clue, Deed
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame, LoopItem
from placefix.interpreter.objects import (
    Batch,
    CallSite,
    Model,
    Product,
    Weights,
    inferred_batch,
    place_of,
)
from placefix.interpreter.observations import Contact, Meeting
from placefix.interpreter.operations.escapes import hand_over_all, lose_sight_of
from placefix.interpreter.operations.models import graft
from placefix.interpreter.origins import Part, beginnings_of, data_of, through
from placefix.interpreter.places import (
    device_roots,
    is_chosen,
    may_be_on_host,
)
from placefix.interpreter.proofs import is_tensor, was_ever_a_tensor
from placefix.interpreter.values import SOME, Placed, Tensor, Unknown, Value, has_shape
from placefix.model.blind_spot import Obstacle
from placefix.torchapi.layers import OTHER_PRECISIONS
from placefix.torchapi.names import names

_OF_MODELS = names("parameters named_parameters load_state_dict train eval")
_FIRST_INPUT = "<first input>"


def product(frame: Frame, arguments: Arguments) -> Unknown:
    """What a constructor that was looked up by name returns. Unless told, it builds on the host."""
    given = (leaf for value, _ in arguments for leaf in leaves(value))
    is_told = "device" in arguments.keywords or any(is_chosen(place_of(leaf)) for leaf in given)
    if is_told or not frame.run.is_program or not isinstance(arguments.node, ast.Call):
        return Unknown()
    return Product(call_site=CallSite(arguments.node, frame.snapshot()))


def as_model(frame: Frame, value: Product, method: str, arguments: Arguments) -> Model | None:
    """The model that it has turned out to be, by this call of a method or an earlier one."""
    takes_data = method in ("train", "eval") and any(isinstance(v, Placed) for v, _ in arguments)
    site = value.call_site
    if value.inside is None and site and site.snapshot and method in _OF_MODELS and not takes_data:
        model = value.inside = Model(call_site=site, has_weights=True, learns=True)
        weights = Weights(site.node, site.snapshot, model=model)
        frame.observations.origins.append(weights)
        frame.note_blind_spot(arguments.node, Obstacle.MODEL)
        model.place, value.is_module = frame.state.default_place or (weights,), True
        if any(is_chosen(place_of(part)) for part in (value.parts or {}).values()):
            lose_sight_of(model)  # that part may be all of it that learns
        if holder := value.holder:
            graft(holder, model)
            model.place = model.place if may_be_on_host(holder.place) else holder.place
    return value.inside if isinstance(value.inside, Model) else None


def note_cast(frame: Frame, receiver: Unknown, method: str) -> None:
    """What a program casts, and has not used as data, may be a model of any class."""
    is_data = receiver.has_shape or receiver.is_output or was_ever_a_tensor(receiver)
    is_batch = any(isinstance(start, Batch) for start in beginnings_of(receiver.place))
    is_likely = receiver.is_module or isinstance(receiver, Product) or method in OTHER_PRECISIONS
    is_likely |= "torch.load" in receiver.result_of  # a checkpoint may hold a whole model
    if frame.run.is_program and is_likely and not is_data and not is_batch:
        frame.observations.clues.add(Clue(Deed.MINDS_BUFFERS))


def note_loop_item(frame: Frame, item: Value, node: ast.expr) -> None:
    is_unplaced = isinstance(item, Unknown) and not (
        is_chosen(item.place) or may_be_on_host(item.place)
    )
    if frame.run.is_program and isinstance(item, Unknown) and is_unplaced:
        frame.state.loop_items[item] = LoopItem(item, node, frame.snapshot(), {})


def note_part(frame: Frame, owner: Unknown, part: Value, target: ast.expr | None = None) -> None:
    """`part` is an item of `owner`, and is bound to `target` if that is given."""
    if (item := frame.state.loop_items.get(owner)) and isinstance(part, Unknown):
        frame.state.loop_items[part] = item
        if target is not None:
            item.parts[part] = target, frame.snapshot()


def note_prepared(frame: Frame, source: Placed, result: Value) -> None:
    """A tensor's method gives a result on its device, so a move of that says as much."""
    part = frame.state.prepared.get(source, source)
    if frame.state.loop_items and isinstance(part, Unknown) and not is_chosen(part.place):
        frame.state.prepared[result] = part


def note_moved_input(frame: Frame, moved: Placed) -> None:
    entry, inputs = frame.run.entry, [*frame.run.symbols.values()][1:]
    is_own = frame.caller is None and frame.is_in_model
    if entry and is_own and any(root in inputs for root in moved.place):
        frame.observations.clues.add(Clue(Deed.MOVES_ITS_INPUTS, entry.name))


def note_move(frame: Frame, moved: Placed) -> None:
    """A loop that moves one part of its item shows that the other parts are on the host."""
    items, source = frame.state.loop_items, frame.state.prepared.get(moved, moved)
    if not isinstance(source, Unknown):
        return
    while source not in items and source.basis is not None:
        source = source.basis
    item = items.get(source)
    if item is None or item.whole is source or may_be_on_host(item.whole.place):
        return
    batch = inferred_batch(item.node, item.snapshot)
    frame.observations.origins.append(batch)
    frame.state.retypings += 1  # so that the loop runs again
    item.whole.place, item.whole.rank = (batch,), SOME
    for part in (one for one, other in items.items() if other is item and one is not item.whole):
        part.place, part.rank = (batch,), SOME
        if bound := item.parts.get(part):
            origin = Part(*bound, variable=bound[0].id if isinstance(bound[0], ast.Name) else None)
            frame.observations.origins.append(origin)
            part.place = through(origin, part.place)


def note_first_input(frame: Frame, model: Unknown, given: Value | None) -> None:
    """A model that takes a tensor in one loop is given one in the next, not text or a list."""
    is_moved_tensor = is_chosen(place_of(given)) and (
        is_tensor(given, frame.branch) or has_shape(given)
    )
    if is_moved_tensor and given:
        model.parts = model.parts or {}
        model.parts[_FIRST_INPUT] = given
    elif isinstance(given, Unknown) and _FIRST_INPUT in (model.parts or ()):
        given.has_shape |= any(isinstance(origin, Part) for origin in data_of(given.place))


def possible_loss(frame: Frame, callee: Unknown, arguments: Arguments) -> Unknown | None:
    """The result of `criterion(output, target)`, where only the target is still on the host."""
    match arguments.positional:
        case [(Placed() as output, output_node), (Placed() as target, target_node), *weights]:
            is_batch = any(isinstance(one, Batch) for one in beginnings_of(target.place))
            others = (output, *(value for value, _ in weights))
        case _:
            return None
    if frame.context.module.role.computes_on_host and not callee.is_loss:
        return None  # it may be one of those functions
    if not frame.run.is_program or not is_batch or not all(is_chosen(place_of(o)) for o in others):
        return None
    operands = Tensor(target.place, SOME), target_node, output, output_node
    meeting = Meeting(
        Contact.OPERAND, arguments.node, frame.snapshot(), *operands, device_roots(output.place)
    )
    loss = Unknown(device_roots(output.place))
    frame.state.possible_losses[loss] = callee, meeting
    if callee.is_loss or callee.is_looked_up or isinstance(callee, Product):
        note_backward(frame, loss)
        return loss
    hand_over_all(frame, arguments)
    loss.place = ()
    return loss


def note_backward(frame: Frame, value: Unknown | None) -> None:
    """What is differentiated was computed on one device."""
    while value is not None and value not in frame.state.possible_losses:
        value = value.basis
    if value is not None and not frame.mode.may_be_cpu_path:
        callee, meeting = frame.state.possible_losses.pop(value)
        callee.is_loss = True
        frame.observations.meetings.append(meeting)
        frame.observations.on_device.add(meeting.snapshot.statement)
