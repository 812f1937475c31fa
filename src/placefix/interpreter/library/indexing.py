"""Reads and writes subscripts."""

from __future__ import annotations

import ast
from typing import Any

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import note_tensor_use
from placefix.interpreter.facts import Contact, Need
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, widened
from placefix.interpreter.library import (
    containers,
    families,
    host,
    loaders,
    meetings,
    parts,
    unknown,
)
from placefix.interpreter.places import OriginKind, Place, has_origins, origins_of
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.python import classes, expressions, functions
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SHAPE,
    SLICE,
    SOME,
    Constant,
    Function,
    Instance,
    Mapping,
    Method,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi.ecosystem import HOST_DATASETS


def read(frame: Frame, node: ast.Subscript) -> Value:
    owner = expressions.evaluate(frame, node.value)
    indices = _indices(frame, node.slice)
    key = indices[0][0] if len(indices) == 1 else SLICE
    if type(owner) is Tensor or (type(owner) is Unknown and is_tensor(owner, frame.block)):
        return _from_tensor(frame, node, owner, indices)
    if owner is SHAPE:
        return SHAPE if key is SLICE else NUMBER
    if type(owner) is Unknown:
        return _from_opaque(frame, node, owner, indices)
    if owner is ARRAY:
        _index_array(frame, node, indices)
    for index, _ in indices:
        if type(owner) is not Sequence and type(index) is Tensor:
            unknown.lose_sight_of(index)
    if type(owner) is Instance:
        if owner.contents is None or not owner.is_module:
            return _from_instance(frame, node, owner, key)
        if key is SLICE:
            return owner
        owner = owner.contents
    if type(owner) is Sequence:
        if getattr(key, "value", None) == 0 and owner.first_read_in is None:
            owner.first_read_in = frame.block
        return loaders.as_part(frame, _from_sequence(owner, key, node.slice), node)
    if type(owner) is Mapping:
        known = owner.items.get(key.value) if type(key) is Constant else element_of(owner)
        return loaders.as_part(frame, known or owner.rest or Unknown(), node)
    is_whole_rows = any(index is SLICE or type(index) is Sequence for index, _ in indices)
    return ARRAY if owner is ARRAY and is_whole_rows else Unknown()


def _index_array(frame: Frame, node: ast.Subscript, operands: list[Operand]) -> None:
    """numpy converts an index or a value to an array, unless it is a single number."""
    for operand in operands:
        if getattr(operand[0], "rank", None):
            host.require(frame, Need.HOST_LIBRARY, node, operand)


def _indices(frame: Frame, node: ast.expr) -> list[Operand]:
    indices: list[Operand] = []
    for part in node.elts if type(node) is ast.Tuple else (node,):
        if type(part) is ast.Slice:
            for bound in (part.lower, part.upper, part.step):
                if bound is not None:
                    expressions.evaluate(frame, bound)
            indices.append((SLICE, None))
        else:
            indices.append((expressions.evaluate(frame, part), part))
    return indices or [(SLICE, None)]  # `x[()]` is all of it


def _from_sequence(owner: Sequence, key: Value, node: ast.expr) -> Value:
    if type(node) is ast.Slice:
        bounds: list[Any] = [
            getattr(b, "value", ...) if b else None for b in (node.lower, node.upper, node.step)
        ]
        if (
            owner.items is not None
            and all(b is None or type(b) is int for b in bounds)
            and bounds[2] != 0
        ):
            return Sequence(owner.items[slice(*bounds)], None, owner.is_list)
        return Sequence(None, element_of(owner), owner.is_list)
    index = key.value if type(key) is Constant else None
    if owner.items and type(index) is int and -len(owner.items) <= index < len(owner.items):
        return owner.items[index]
    return element_of(owner) or Unknown()


def _from_instance(frame: Frame, node: ast.Subscript, owner: Instance, key: Value) -> Value:
    method = classes.find_member(owner.cls, "__getitem__") if owner.cls else None
    if type(method) is Function and owner.cls and not classes.is_dataset_class(owner.cls):
        bound = Method(owner, method.name, method)
        return functions.call(frame, bound, Arguments(node, [(key, None)]))
    if type(method) is Function or owner.contents or owner.kind.startswith(HOST_DATASETS):
        return loaders.single_sample(frame, owner, node)
    return owner if owner.kind == host.AXES else Unknown()


def _from_opaque(
    frame: Frame, node: ast.Subscript, owner: Unknown, indices: list[Operand]
) -> Value:
    key = indices[0][0]
    if len(indices) == 1 and type(key) is Constant and type(node.slice) is not ast.Name:
        part = parts.part_of(frame, owner, f"[{key.value!r}]", is_item=type(key.value) is not str)
        return loaders.as_part(frame, part, node)
    rank = _rank_after(owner.rank, indices)
    if has_origins(owner.place) or any(
        has_origins(getattr(index, "place", ())) for index, _ in indices
    ):
        _check_indices(frame, node, owner, indices)
    item = Unknown(owner.place, rank if has_origins(owner.place) else None)
    item.basis, item.held_by, item.inside = owner, owner.held_by, owner.inside
    item.has_shape = owner.has_shape or len(indices) > 1
    if len(indices) > 1 or key is NONE:
        item.same_kind_as = owner
        owner.note_shape(frame.block)
    return item


def _from_tensor(
    frame: Frame, node: ast.Subscript, owner: Placed, indices: list[Operand]
) -> Tensor:
    note_tensor_use(owner)
    place = owner.place if _check_indices(frame, node, owner, indices) else ()
    return Tensor(place, _rank_after(owner.rank, indices), getattr(owner, "has_graph", False))


def _check_indices(
    frame: Frame, node: ast.Subscript, owner: Placed, indices: list[Operand]
) -> bool:
    """A host index may select from anywhere, but a device index only from its own device."""
    for index, index_node in meetings.tensors_among(indices):
        if not isinstance(index, Placed) or index.rank == 0:
            continue
        if index.rank is None and _root_name(index_node) in frame.loop_names:
            continue  # most likely one label, which is read as a number
        for origin in origins_of(index.place):
            origin.partners += [o for o in origins_of(owner.place) if o not in origin.partners]
            is_array = not (type(owner) is Tensor or is_tensor(owner, frame.block))
            origin.escapes |= frame.run.is_program and (is_array or not owner.place)
        if has_origins(owner.place) and not has_origins(index.place) and index.place:
            stray = owner, node.value
            meetings.record(frame, Contact.INDEXED, node, stray, (index, index_node))
            if type(index) is Tensor:
                return False
    return True


def _root_name(node: ast.expr | None) -> str | None:
    """The `y` of `y.long()`."""
    while type(node) is ast.Call and type(node.func) is ast.Attribute:
        node = node.func.value
    return getattr(node, "id", None)


def _rank_after(rank: int | None, indices: list[Operand]) -> int | None:
    kinds = [widened(index) for index, _ in indices]
    added = sum(index is NONE for index, _ in indices)
    if (
        rank is not None
        and rank > 0
        and all(k in (NUMBER, SLICE) or i is NONE for k, (i, _) in zip(kinds, indices, strict=True))
    ):
        return max(rank + added - kinds.count(NUMBER), 0)
    keeps_a_dimension = any(
        index in (SLICE, ARRAY) or type(index) is Sequence or (type(index) is Tensor and index.rank)
        for index, _ in indices
    )
    has_more = rank is not None and rank > len(indices)
    return SOME if added or keeps_a_dimension or has_more else None


def store(frame: Frame, target: ast.Subscript, value: Value, source: ast.expr | None) -> None:
    owner = expressions.evaluate(frame, target.value)
    indices = _indices(frame, target.slice)
    key = indices[0][0]
    if type(owner) is Instance and owner.is_module and owner.contents is not None:
        containers.put(frame, owner.contents, key, value, source)
        families.adopt_contents(owner)
    elif type(owner) in (Sequence, Mapping):
        containers.put(frame, owner, key, value, source)
    elif type(owner) is Tensor or (type(owner) is Unknown and is_tensor(owner, frame.block)):
        _store_in_tensor(frame, target, owner, indices, (value, source))
    elif type(owner) is Unknown and owner.inside and type(value) is Instance:
        families.graft(owner.inside, value)
    elif type(owner) is Unknown and len(indices) == 1 and type(key) is Constant:
        parts.replace_part(frame, owner, f"[{key.value!r}]", value)
        if not loaders.is_loaded(owner.place):
            unknown.lose_sight_of(value, frame.run.is_program)
    elif type(owner) is Unknown and loaders.is_loaded(owner.place):
        # `batch[key] = batch[key].to(device)` in a loop: the batch is no longer what it was.
        _replace_contents(owner, () if frame.is_selective else getattr(value, "place", ()))
    else:
        if owner is ARRAY:
            _index_array(frame, target, [*indices, (value, source)])
        for index, _ in indices:
            unknown.lose_sight_of(index, frame.run.is_program)
        unknown.lose_sight_of(value, frame.run.is_program or owner is ARRAY)


def _replace_contents(batch: Unknown, place: Place) -> None:
    is_argument = origins_of(batch.place)[0].step is OriginKind.ARGUMENT
    batch.place, batch.parts = place, None
    if is_argument and batch.basis and loaders.is_loaded(batch.basis.place):
        _replace_contents(batch.basis, place)


def _store_in_tensor(
    frame: Frame, target: ast.Subscript, owner: Placed, indices: list[Operand], stored: Operand
) -> None:
    value = stored[0]
    before = len(frame.run.observations.meetings)
    _check_indices(frame, target, owner, indices)
    for meeting in frame.run.observations.meetings[before:]:
        if meeting.contact is Contact.INDEXED:
            meeting.contact = Contact.TARGET
    is_advanced = any(_selects_many(frame, index) for index in indices)
    if not isinstance(value, Placed):
        return
    if is_advanced and (value.rank or (value.rank is None and not has_origins(value.place))):
        meetings.combine(frame, target, [(owner, target.value), stored], in_place=True)
    elif value.place and not has_origins(value.place):
        if type(value) is Unknown:
            value.note_array_use()
        # Slices are copied across devices, which is legal but shows where the table belongs.
        for origin in origins_of(owner.place):
            origin.follows = origin.follows or value


def _selects_many(frame: Frame, operand: Operand) -> bool:
    index, node = operand
    if type(index) is Tensor and index.rank is None:
        # An item of something is most often one number.
        return type(node) is not ast.Subscript and _root_name(node) not in frame.loop_names
    return bool(index.rank) if type(index) is Tensor else type(index) is Sequence and index.is_list
