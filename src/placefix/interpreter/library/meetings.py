"""Brings operands together, and records where a host value meets another device."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.interpreter.arguments import Operand
from placefix.interpreter.contents import keep_on_host, leaves, note_tensor_use
from placefix.interpreter.facts import LIKELY, Contact, Meeting
from placefix.interpreter.frames import Frame, Snapshot
from placefix.interpreter.places import (
    Origin,
    OriginKind,
    Place,
    connect,
    device_roots,
    has_origins,
    is_chosen,
    origins_of,
    union,
)
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import ARRAY, SOME, Device, Placed, Sequence, Tensor, Unknown

PlacedOperand = tuple[Placed, ast.expr | None]


def combine(
    frame: Frame,
    node: ast.expr | ast.stmt,
    operands: Iterable[Operand],
    *,
    scalars_pass: bool = True,
    in_place: bool = False,
) -> Tensor:
    """The result of an operation that needs all its operands on one device."""
    placed: list[PlacedOperand] = []
    has_strays = has_array = False
    for value, source in operands:
        if isinstance(value, Placed) and type(value) is not Device:
            placed.append((value, source))
            has_strays = has_strays or has_origins(value.place)
            note_tensor_use(value)
            if (
                type(value) is Unknown
                and value.typed_in is not None
                and type(node) is not ast.Compare
            ):
                value.note_array_use()
        has_array |= value is ARRAY
    result = Tensor((), _broadcast_rank(placed))
    result.has_graph = not frame.no_grad and any(getattr(v, "has_graph", False) for v, _ in placed)
    if has_strays:
        result.place = _meet(frame, node, placed, scalars_pass, in_place)
        if has_array:
            keep_on_host(result)
        return result
    doubtful: Place = ()
    for value, _ in placed:
        if value.place and (result.place or doubtful):
            connect(result.place or doubtful, value.place)
        if type(value) is Unknown and not is_tensor(value, frame.block):
            doubtful = union(doubtful, value.place)
        else:
            result.place = union(result.place, value.place)
    result.place = result.place or doubtful
    return result


def _broadcast_rank(operands: list[PlacedOperand]) -> int | None:
    ranks = [value.rank for value, _ in operands if type(value) is not Unknown or value.rank]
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
    strays = [operand for operand in operands if has_origins(operand[0].place)]
    others = [o for o in operands if o not in strays and not _is_likely_a_number(frame, o[0])]
    for value, _ in others:
        # numpy arrays have a shape too, but hardly in a model, or without numpy.
        if getattr(value, "has_shape", False) and (
            frame.is_in_model or not frame.module.uses_numpy
        ):
            prove_tensor(value, frame.block)
    sure = [o for o in others if type(o[0]) is not Unknown or is_tensor(o[0], frame.block)]
    candidates = [o for o in sure if o[0].place] or [o for o in others if o[0].place]
    for stray in strays:
        is_target = in_place and stray is operands[0]
        contact = Contact.TARGET if is_target else Contact.OPERAND
        if scalars_pass and not is_target and not stray[0].rank:
            for origin in origins_of(stray[0].place):
                origin.is_only_a_number |= stray[0].rank == 0 or _is_made_by_arithmetic(origin)
            continue
        is_only_host = not device_roots(stray[0].place)
        sometimes_away = [o for o in strays if is_only_host and device_roots(o[0].place)]
        for other in (candidates or sometimes_away)[:2]:
            record(frame, contact, node, stray, other)
    away: Place = ()
    for value, _ in sure:
        away = union(away, value.place)
    if away:
        return away
    if sure:  # with a tensor that could be anywhere, so that moving these may be what breaks
        for value, _ in strays:
            for origin in origins_of(value.place):
                origin.escapes |= frame.run.is_program
        return ()
    bound = [value for value, _ in strays if value.rank != 0 or not scalars_pass]
    return tie_together(bound or [value for value, _ in strays])


def _is_likely_a_number(frame: Frame, value: Placed) -> bool:
    """A size, say, which is a tensor only along some rare path."""
    is_doubtful = type(value) is Tensor and not is_tensor(value, frame.block)
    return is_doubtful and not value.rank and not is_chosen(value.place)


def _is_made_by_arithmetic(origin: Origin) -> bool:
    """As in `torch.tensor(width**0.5)`."""
    data = getattr(origin.node, "args", ())[:1]
    return origin.is_from_data and any(type(node) is ast.BinOp for node in data)


def tie_together(values: list[Placed]) -> Place:
    """Host values that were combined must move together, or not at all."""
    place: Place = ()
    for value in values:
        place = union(place, value.place)
    if len(values) > 1:
        origins = origins_of(place)
        for origin in origins:
            origin.partners += [o for o in origins if o is not origin and o not in origin.partners]
    return place


def record(
    frame: Frame,
    contact: Contact,
    node: ast.expr | ast.stmt,
    stray: PlacedOperand,
    other: PlacedOperand,
    snapshot: Snapshot | None = None,
) -> None:
    place = device_roots(other[0].place)
    modules = [o for o in origins_of(stray[0].place) if o.step is OriginKind.MODULE]
    if contact in LIKELY and frame.run.is_program:
        return
    if frame.is_muted or not place or any(origin.moved for origin in modules):
        return
    meeting = Meeting(contact, node, snapshot or frame.snapshot(), *stray, *other, place)
    if modules and (module := modules[0].owner):
        while module.owner is not None and has_origins(module.owner.place):
            module = module.owner
        meeting.module, meeting.module_place = module, module.place
        for holder in frame.stack():
            if module in holder.variables.values() and holder.receiver is not module:
                meeting.holder = holder.snapshot()
    frame.run.observations.meetings.append(meeting)


def tensors_among(operands: Iterable[Operand]) -> Iterator[Operand]:
    """The operands, with lists and tuples opened up."""
    for value, node in operands:
        if type(value) is not Sequence:
            yield value, node
        elif value.items and len(parts := getattr(node, "elts", ())) == len(value.items):
            sources = (None if type(part) is ast.Starred else part for part in parts)
            yield from tensors_among(zip(value.items, sources, strict=True))
        else:
            kinds = value.appended if value.items is None and value.appended else [value]
            yield from ((leaf, None) for kind in kinds for leaf in leaves(kind))
