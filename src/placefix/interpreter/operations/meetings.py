"""Brings operands together, and records where a host value meets another device."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable

from placefix.interpreter.arguments import Operand
from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Batch, WeightCopy, Weights, is_moved_model
from placefix.interpreter.observations import Contact, Meeting
from placefix.interpreter.operations.escapes import (
    keep_on_host,
    makers_of,
    may_want_host,
    note_result_on_host,
    note_tensor_use,
    note_write,
)
from placefix.interpreter.operations.unmoved import blame, has_failed_already, unmoved_around
from placefix.interpreter.origins import (
    Argument,
    Creation,
    Factory,
    Merge,
    Origin,
    beginnings_of,
    history_of,
    origins_of,
    through,
)
from placefix.interpreter.places import (
    Place,
    connect,
    device_roots,
    is_chosen,
    is_off_host,
    is_on_host,
    may_be_on_host,
    union,
)
from placefix.interpreter.proofs import (
    has_a_device,
    is_tensor,
    prove_tensor_or_array,
    was_ever_a_tensor,
)
from placefix.interpreter.values import (
    ARRAY,
    SOME,
    Branch,
    Device,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    has_graph,
    has_shape,
)
from placefix.semantic.definitions import names_read

PlacedOperand = tuple[Placed, ast.expr | None]

_MOST_ORIGINS = 12


def combine(
    frame: Frame,
    node: ast.expr | ast.stmt,
    operands: Collection[Operand],
    *,
    scalars_pass: bool = True,
    in_place: bool = False,
) -> Tensor:
    """The result of an operation that needs all its operands on one device."""
    placed: list[PlacedOperand] = []
    has_strays = has_array = False
    for value, source in operands:
        if type(value) is Unknown and _may_be_a_number(value, operands):
            continue
        if isinstance(value, Placed) and not isinstance(value, Device):
            placed.append((value, source))
            has_strays = has_strays or may_be_on_host(value.place)
            note_tensor_use(value)
            if isinstance(value, Unknown) and not isinstance(node, ast.Compare):
                value.note_array_use()
        is_likely_an_array = type(value) is Unknown and value.is_from_numpy and value.has_shape
        has_array |= value is ARRAY or is_likely_an_array
    result = Tensor((), _broadcast_rank(placed))
    result.has_graph = not frame.mode.no_grad and any(has_graph(value) for value, _ in placed)
    if result.rank == 0:
        result.may_be_broadcast = has_array or any(_may_be_a_vector(one) for one, _ in placed)
    if has_strays:
        if in_place:
            note_write(placed[0][0])
        result.place = _meet(frame, node, placed, scalars_pass, in_place)
        if has_array:
            keep_on_host(result)
        return result
    doubtful: Place = ()
    for value, _ in placed:
        result.result_of = result.result_of or makers_of(value)
        if value.place and (result.place or doubtful):
            connect(result.place or doubtful, value.place)
        if _is_doubtful(frame, value):
            doubtful = union(doubtful, value.place)
        else:
            result.place = union(result.place, value.place)
    result.place = result.place or doubtful
    return result


def _may_be_a_vector(value: Placed) -> bool:
    return value.may_be_broadcast if isinstance(value, Tensor) else isinstance(value, Unknown)


def _may_be_a_number(value: Unknown, operands: Collection[Operand]) -> bool:
    """What came beside moved data from out of sight may be its mean, say, and so meet nothing."""
    if not may_be_on_host(value.place) or value.has_shape or was_ever_a_tensor(value):
        return False
    is_alone = sum(isinstance(one, Placed) for one, _ in operands) == 1
    starts = beginnings_of(value.place)
    return not is_alone and all(isinstance(one, Batch) and one.loader.is_inferred for one in starts)


def check_items(frame: Frame, node: ast.expr, listed: Value | None) -> None:
    """A list that passes of a loop have filled, some from the host, is on no one device."""
    item = listed.rest if isinstance(listed, Sequence) and not listed.appended else None
    if type(item) is not Tensor or not (item.rank or item.is_certain):
        return
    if is_chosen(item.place) and may_be_on_host(item.place):
        stray, other = item.at(tuple(origins_of(item.place))), item.at(device_roots(item.place))
        record(frame, Contact.OPERAND, node, (stray, None), (other, None))


def _is_doubtful(frame: Frame, value: Placed) -> bool:
    return isinstance(value, Unknown) and not is_tensor(value, frame.branch)


def _broadcast_rank(operands: list[PlacedOperand]) -> int | None:
    ranks = [value.rank for value, _ in operands if not isinstance(value, Unknown) or value.rank]
    if None in ranks or SOME in ranks:
        return SOME if any(ranks) else None
    return max(filter(None, ranks), default=0 if ranks else None)


def _meet(
    frame: Frame,
    node: ast.expr | ast.stmt,
    operands: list[PlacedOperand],
    scalars_pass: bool,
    in_place: bool,
) -> Place:
    strays = [operand for operand in operands if may_be_on_host(operand[0].place)]
    others = [o for o in operands if o not in strays and not _is_likely_a_number(frame, o[0])]
    for value, _ in others:
        if any(stray.rank and is_on_host(stray.place) for stray, _ in strays) and not value.place:
            note_result_on_host(frame, value)
        # Arrays have a shape too, but they refuse `array + tensor`.
        is_left = value is operands[0][0] and _is_refused_by_arrays(node)
        has_no_arrays = frame.takes_only_tensors or not frame.context.module.role.uses_numpy
        if has_shape(value) and (is_left or has_no_arrays):
            prove_tensor_or_array(value, frame.branch)
    sure = [o for o in others if not _is_doubtful(frame, o[0]) or _is_models_output(o[0])]
    candidates = [o for o in sure if o[0].place] or [o for o in others if o[0].place]
    for stray in strays:
        value, is_target = stray[0], in_place and stray is operands[0]
        if scalars_pass and not is_target and not value.rank and not _is_likely_data(frame, value):
            for origin in origins_of(value.place):
                origin.usage.is_scalar_operand |= value.rank == 0 or _is_made_by_arithmetic(origin)
            continue
        is_only_host = not device_roots(value.place)
        sometimes_away = [o for o in strays if is_only_host and device_roots(o[0].place)]
        for other in (candidates or sometimes_away)[:2]:
            record(frame, Contact.TARGET if is_target else Contact.OPERAND, node, stray, other)
    if not sure:
        bound = [value for value, _ in strays if value.rank != 0 or not scalars_pass]
        place = tie_together(frame, bound or [value for value, _ in strays])
        if len(origins_of(place)) > _MOST_ORIGINS and isinstance(node, ast.expr):
            return through(frame.origin(Merge, node), place)
        return place
    place = _places_of(value for value, _ in sure)
    if is_chosen(place):
        frame.observations.on_device.add(frame.statement)
    elif (
        not place
        and not is_moved_model(frame.context.receiver)
        and any(may_want_host(frame, value) for value, _ in strays)
    ):
        # The others could be anywhere, so moving the strays may be what breaks.
        for origin in origins_of(_places_of(value for value, _ in strays)):
            origin.usage.escapes |= {frame.statement}
    return place


def _is_refused_by_arrays(node: ast.expr | ast.stmt) -> bool:
    operator = node.op if isinstance(node, ast.BinOp) else None
    return isinstance(operator, ast.Add | ast.Sub | ast.Mult | ast.MatMult)


def _is_likely_data(frame: Frame, value: Placed) -> bool:
    """A `torch.tensor(values)` of unknown rank, in a call that moves the others that it makes."""
    starts = beginnings_of(value.place) if value.rank is None and frame.state.data_movers else ()
    return bool(starts) and all(
        isinstance(one, Factory)
        and one.is_from_data
        and one.rank is None
        and one.context in frame.state.data_movers
        and not (one.usage.is_moved or _is_made_by_arithmetic(one))
        for one in starts
    )


def _is_models_output(value: Placed) -> bool:
    return isinstance(value, Unknown) and value.is_output and is_chosen(value.place)


def _is_likely_a_number(frame: Frame, value: Placed) -> bool:
    """A size, say, which is a tensor only along some rare path."""
    is_doubtful = isinstance(value, Tensor) and not is_tensor(value, frame.branch)
    return is_doubtful and not value.rank and not is_chosen(value.place)


def _is_made_by_arithmetic(origin: Origin) -> bool:
    """As in `torch.tensor(width**0.5)`."""
    match origin:
        case Factory(is_from_data=True, node=ast.Call(args=[ast.BinOp(), *_])):
            return True
    return False


def _places_of(values: Iterable[Placed]) -> Place:
    place: Place = ()
    for value in values:
        place = union(place, value.place)
    return place


def tie_together(frame: Frame, values: list[Placed]) -> Place:
    """Host values that were combined must move together, or not at all."""
    place = _places_of(values)
    origins = origins_of(place) if len(values) > 1 else []
    for origin in origins:
        origin.add_partners(origins, frame.branch)
    return place


def record(
    frame: Frame,
    contact: Contact,
    node: ast.expr | ast.stmt,
    stray: PlacedOperand,
    other: PlacedOperand,
    snapshot: Snapshot | None = None,
) -> None:
    place, stray = device_roots(other[0].place), _as_unmoved_weights(stray)
    weights = [root for root in stray[0].place if isinstance(root, Weights)]
    if not contact.is_proven and not frame.run.has_unseen_callers:
        return  # what the program goes on to do will decide
    if frame.mode.may_be_cpu_path or not place or any(one.usage.is_moved for one in weights):
        return
    may_have_moved = any(one.usage.moves_in_place for one in beginnings_of(stray[0].place))
    if may_have_moved or _is_a_fallback(frame, stray[0]):
        return
    is_sure = contact.is_proven and is_chosen(place)
    if is_sure:
        for origin in history_of(stray[0].place):
            origin.usage.has_failed = True
        passed = (one.snapshot for one in history_of(stray[0].place) if isinstance(one, Argument))
        frame.observations.on_device.update(at.statement for at in (snapshot or frame, *passed))
    around = unmoved_around(weights[0].model) if weights else []
    is_failing = around and is_sure and was_ever_a_tensor(other[0])
    if is_failing and has_failed_already(frame, around[-1], place):
        return
    unmoved = blame(frame, around) if around else None
    meeting = Meeting(contact, node, snapshot or frame.snapshot(), *stray, *other, place, unmoved)
    frame.observations.meetings.append(meeting)


def _as_unmoved_weights(stray: PlacedOperand) -> PlacedOperand:
    """As long as a model has not moved, it is at fault for the copies of its weights too."""
    copies = (one for one in beginnings_of(stray[0].place) if isinstance(one, WeightCopy))
    weights = (root for copy in copies for root in origins_of(copy.weights))
    unmoved = tuple(root for root in weights if not root.usage.is_moved)
    return (stray[0].at(unmoved), stray[1]) if unmoved else stray


def _is_a_fallback(frame: Frame, stray: Placed) -> bool:
    """Whether this call makes it only on the side of an `if` that has no GPU."""
    origins = origins_of(stray.place)
    return bool(origins) and all(
        isinstance(one, Creation) and one.is_fallback and one.context is frame.context
        for one in origins
    )


def tensors_among(operands: Iterable[Operand]) -> list[Operand]:
    """The operands, with lists and tuples opened up."""
    found: list[Operand] = []
    for value, node in operands:
        if not isinstance(value, Sequence):
            found.append((value, node))
            continue
        parts = node.elts if isinstance(node, ast.List | ast.Tuple) else []
        if value.items and len(parts) == len(value.items):
            sources = (None if isinstance(part, ast.Starred) else part for part in parts)
            found += tensors_among(zip(value.items, sources, strict=True))
        else:
            kinds = value.appended if value.items is None and value.appended else [value]
            found += [(leaf, None) for kind in kinds for leaf in leaves(kind)]
    return found


def placed_leaves(operands: Iterable[Operand]) -> list[PlacedOperand]:
    """Those values inside the operands that may be tensors, and whose place is known."""
    return [
        (leaf, node if leaf is value else None)
        for value, node in operands
        for leaf in leaves(value)
        if isinstance(leaf, Placed) and leaf.place and not isinstance(leaf, Device)
    ]


def related_tensor(origin: Origin, branch: Branch, others: Iterable[Value] = ()) -> Placed | None:
    """The device tensor that the origin takes its size from, or else the first among `others`."""
    named = filter(None, map(origin.snapshot.variables.get, names_read(origin.node)))
    candidates = (one for value in (*named, *others) for one in (value, _first_item(value)))
    placed = (one for one in candidates if isinstance(one, Placed) and is_off_host(one.place))
    return next((one for one in placed if has_a_device(one, branch)), None)


def _first_item(value: Value) -> Value | None:
    return value.parts.get("[0]") if isinstance(value, Unknown) and value.parts else None
