"""Reads and writes subscripts."""

from __future__ import annotations

import ast
from typing import Any

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import KERNEL_LAUNCH, Function, Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import any_member, element_of, join_all, or_unknown
from placefix.interpreter.objects import Instance, Model, model_around, place_of
from placefix.interpreter.observations import Contact, Need
from placefix.interpreter.operations import (
    containers,
    evidence,
    groups,
    handling,
    host,
    loaders,
    meetings,
    models,
    parts,
)
from placefix.interpreter.operations.escapes import (
    hand_over,
    lose_sight_of,
    may_want_host,
    note_registered,
    note_tensor_use,
    note_write,
)
from placefix.interpreter.operations.weights import contents_of
from placefix.interpreter.origins import Argument, Part, has_parts, origins_of
from placefix.interpreter.places import Place, is_chosen, is_off_host, is_on_host, may_be_on_host
from placefix.interpreter.proofs import (
    as_item_of,
    is_blank,
    is_only_presumed,
    is_tensor,
    one_of,
    rule_out_number,
)
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SHAPE,
    SLICE,
    SOME,
    TEXT,
    Choice,
    Constant,
    External,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    has_graph,
    has_shape,
    rank_of,
    widened,
)
from placefix.semantic.nodes import attribute_name


def read(frame: Frame, node: ast.Subscript, owner: Value, indices: list[Operand]) -> Value:
    key = indices[0][0] if len(indices) == 1 else SLICE
    _note_indexed(frame, owner, indices)
    if isinstance(owner, Tensor) and owner.is_packed:
        return packed_field(owner, constant_of(key))
    if isinstance(owner, Tensor) or (isinstance(owner, Unknown) and is_tensor(owner, frame.branch)):
        is_first = constant_of(key) == 0 and attribute_name(node.value) == "data"
        if is_first and not owner.rank:  # `loss.data[0]`, which PyTorch 0.3 had for `.item()`
            return NUMBER if owner.rank == 0 else Tensor(owner.place).as_doubtful(Other.NUMBER)
        note_tensor_use(owner)
        place = owner.place if _check_indices(frame, node, owner, indices, Contact.INDEXED) else ()
        item = Tensor(place, _rank_after(owner.rank, indices), has_graph=has_graph(owner))
        return as_item_of(item, owner, frame.branch)
    if owner is SHAPE:
        return SHAPE if key is SLICE else NUMBER
    if isinstance(owner, Unknown):
        return _from_unknown(frame, node, owner, indices)
    if owner is ARRAY:
        _index_array(frame, node, indices)
    for index, _ in indices:
        if isinstance(index, Tensor) and not isinstance(owner, Sequence):
            lose_sight_of(index)
    if isinstance(owner, Model) and owner.contents is not None:
        if key is SLICE:
            groups.note_slice(frame, owner, node)
            return owner
        owner = contents_of(frame, owner) or owner
    match owner:
        case Instance():
            return _from_instance(frame, node, owner, key)
        case Choice([*objects, Unknown()]):  # say, a dataset that may come from a cache
            return or_unknown(read(frame, node, Choice(tuple(objects)), indices))
        case Choice(options) if all(isinstance(option, Instance) for option in options):
            return join_all(read(frame, node, option, indices) for option in options) or Unknown()
        case Sequence():
            if constant_of(key) == 0 and owner.first_read_in is None:
                owner.first_read_in = frame.branch
            found = _from_sequence(owner, key, node.slice)
            if key is not SLICE:
                groups.note_lookup(frame, found, (owner, node.value), indices[0])
            return parts.as_part(frame, found, node)
        case Mapping():
            known = owner.items.get(key.value) if isinstance(key, Constant) else element_of(owner)
            if known is None and owner.rest is None:  # a registry that decorators fill, say
                return Unknown(is_looked_up=True)
            found = known or owner.rest or Unknown()
            found = one_of(found, constant_of(key)) if found is owner.rest else found
            groups.note_lookup(frame, found, (owner, node.value), indices[0])
            return parts.as_part(frame, found, node)
        case Function(is_kernel=True):
            return External(KERNEL_LAUNCH)
        case External("typing.Union" | "typing.Optional" as name):
            types = tuple(index for index, _ in indices)
            return Choice((*types, NONE) if name == "typing.Optional" else types)
    keys = [key for key, _ in indices]
    is_whole_rows = any(
        _keeps_a_dimension(one) or one is NONE or widened(one) is TEXT for one in keys
    )
    return ARRAY if owner is ARRAY and is_whole_rows else Unknown()


def _note_indexed(frame: Frame, owner: Value, indices: list[Operand]) -> None:
    key = indices[0][0]
    if len(indices) > 1:  # which no list takes
        rule_out_number(owner, frame.branch)
    elif type(key) is Tensor and is_blank(owner) and is_only_presumed(key, frame.branch):
        key.as_doubtful()  # callers give a data set's `index: Tensor` a number too


def packed_field(packed: Tensor, index: object) -> Value:
    """Only the first, the data, is sure to be where the sequence is."""
    return Tensor(packed.place, SOME, has_graph=packed.has_graph) if index == 0 else Unknown()


def _index_array(frame: Frame, node: ast.Subscript, operands: list[Operand]) -> None:
    """numpy converts an index to an array, unless it is a single number."""
    for operand in operands:
        if rank_of(operand[0]):
            host.require(frame, Need.HOST_LIBRARY, node, operand)


def _from_sequence(owner: Sequence, key: Value, node: ast.expr) -> Value:
    if isinstance(node, ast.Slice):
        written = (node.lower, node.upper, node.step)
        bounds: list[Any] = [b.value if isinstance(b, ast.Constant) else b for b in written]
        is_exact = all(b is None or type(b) is int for b in bounds) and bounds[2] != 0
        if is_exact and owner.items is not None:
            return Sequence(owner.items[slice(*bounds)], None, owner.is_list, builtin=owner.builtin)
        if is_exact and owner.forms:
            slices = (_from_sequence(form, key, node) for form in owner.forms)
            return join_all(filter(leaves, slices)) or Sequence([])
        rest = (members := element_of(owner)) and one_of(members)
        return Sequence(None, rest, owner.is_list, builtin=owner.builtin, is_subset=True)
    if owner.items and (index := containers.index_in(owner, key)) is not None:
        return owner.items[index]
    if owner.forms and type(constant_of(key)) is int:
        found = ((form.members(), containers.index_in(form, key)) for form in owner.forms)
        return join_all(items[index] for items, index in found if index is not None) or Unknown()
    members = any_member(owner) if key is NUMBER else element_of(owner)
    return one_of(members or Unknown(), constant_of(key))


def _from_instance(frame: Frame, node: ast.Subscript, owner: Instance, key: Value) -> Value:
    arguments = Arguments(node, [(key, None)])
    if owner.cls is None and owner.contents is not None:
        return loaders.single_sample(frame, owner, node)
    if owner.cls is None or not (method := owner.method("__getitem__")):
        item = frame.machine.libraries.call_method(frame, owner, "__getitem__", arguments)
        return item or Unknown()
    if owner.cls.kind.is_dataset:
        return loaders.single_sample(frame, owner, node)
    return frame.call(Method(owner, method.name, method), arguments)


def _from_unknown(frame: Frame, node: ast.Subscript, owner: Unknown, keys: list[Operand]) -> Value:
    key = keys[0][0]
    if len(keys) == 1 and isinstance(key, Constant) and not isinstance(node.slice, ast.Name):
        is_item = not isinstance(key.value, str)
        part = parts.part_of(frame, owner, f"[{key.value!r}]", is_item=is_item)
        evidence.note_part(frame, owner, part)
        return parts.as_part(frame, part, node)
    is_stray = may_be_on_host(owner.place)
    if is_stray or any(may_be_on_host(place_of(index)) for index, _ in keys):
        _check_indices(frame, node, owner, keys, Contact.INDEXED)
    rank = _rank_after(owner.rank, keys) if is_stray or len(keys) > 1 or key is ARRAY else None
    item = Unknown(owner.place, rank, basis=owner, item_of=owner)
    item.held_by, item.inside = owner.held_by, owner.inside
    item.is_from_numpy = owner.is_from_numpy
    item.has_shape = owner.has_shape or len(keys) > 1
    owner.is_indexed = True
    owner.note_array_use()
    if len(keys) > 1 or key is NONE or (isinstance(key, Tensor) and key.rank):
        item.same_type_as = owner
        owner.note_shape(frame.branch)
    # `views[i]` may be an item of a list or a dict, which has no `.to()`.
    is_a_key = widened(key) in (NUMBER, TEXT) or (isinstance(key, Unknown) and is_blank(key))
    may_be_listed = len(keys) == 1 and is_a_key and not owner.has_shape
    return parts.as_part(frame, item, node) if may_be_listed else item


def _check_indices(
    frame: Frame, node: ast.Subscript, owner: Placed, indices: list[Operand], contact: Contact
) -> bool:
    """A host index may select from anywhere, but a device index only from its own device."""
    if type(owner) is Tensor and owner.rank is None and widened(indices[0][0]) in (NUMBER, SLICE):
        owner.rank = SOME  # a scalar has no items
    is_array = not (isinstance(owner, Tensor) or is_tensor(owner, frame.branch))
    is_array &= not is_on_host(owner.place)  # or else the index is its partner, and moves with it
    is_array &= not is_chosen(owner.place)
    for index, index_node in meetings.tensors_among(indices):
        if not isinstance(index, Placed) or index.rank == 0:
            continue
        if index.rank is None and _is_loop_variable(frame, index_node):
            continue  # most likely one label, which is read as a number
        for origin in origins_of(index.place):
            origin.add_partners(origins_of(owner.place), frame.branch)
            if (is_array or not owner.place) and may_want_host(frame, index):
                origin.usage.escapes |= {frame.statement}
        if may_be_on_host(owner.place) and is_off_host(index.place):
            meetings.record(frame, contact, node, (owner, node.value), (index, index_node))
            if isinstance(index, Tensor):
                return False
    return True


def _is_loop_variable(frame: Frame, node: ast.expr | None) -> bool:
    """Whether it is `y` or `y.long()`, in `for y in ...`."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        node = node.func.value
    return isinstance(node, ast.Name) and node.id in frame.notes.loop_variables


def _rank_after(rank: int | None, indices: list[Operand]) -> int | None:
    keys = [index for index, _ in indices]
    added, dropped = keys.count(NONE), sum(widened(key) is NUMBER for key in keys)
    if rank is not None and rank > 0 and added + dropped + keys.count(SLICE) == len(keys):
        return max(rank + added - dropped, 0)
    has_more = rank is not None and rank > len(keys)
    return SOME if added or has_more or any(map(_keeps_a_dimension, keys)) else None


def _keeps_a_dimension(key: Value) -> bool:
    return key in (SLICE, ARRAY) or isinstance(key, Sequence) or bool(rank_of(key))


def store(
    frame: Frame, target: ast.Subscript, owner: Value, indices: list[Operand], stored: Operand
) -> None:
    key, (value, source) = indices[0][0], stored
    _note_indexed(frame, owner, indices)
    if attribute_name(target.value) == "_modules":
        handling.note_surgery(frame, owner, value)
    if isinstance(owner, Model) and owner.contents is not None:
        note_registered(value)
        containers.put(frame, owner.contents, key, value, source)
        models.adopt(owner, owner.contents)
    elif isinstance(owner, Sequence | Mapping):
        containers.put(frame, owner, key, value, source)
    elif isinstance(owner, Tensor) or (
        isinstance(owner, Unknown) and is_tensor(owner, frame.branch)
    ):
        _store_in_tensor(frame, target, owner, indices, stored)
    elif (model := model_around(owner)) and isinstance(value, Model):
        models.graft(model, value)
    elif isinstance(owner, Unknown) and len(indices) == 1 and isinstance(key, Constant):
        parts.replace_part(frame, owner, f"[{key.value!r}]", value)
        if any(isinstance(one, Part) for one in origins_of(owner.place)):
            note_write(owner)  # a record within a batch
        if not has_parts(owner.place):
            hand_over(frame, value)
    elif isinstance(owner, Unknown) and has_parts(owner.place):
        # `batch[key] = batch[key].to(device)` in a loop: the batch is no longer what it was.
        _replace_contents(owner, () if frame.mode.is_selective else place_of(value))
    else:
        if owner is ARRAY:
            _index_array(frame, target, indices)
            fills_many = any(_keeps_a_dimension(index) for index, _ in indices)
            if rank_of(value) or (fills_many and type(value) is Tensor):
                host.require(frame, Need.HOST_LIBRARY, target, stored)
            lose_sight_of(value)
        for operand, _ in (*indices, stored):
            hand_over(frame, operand)


def _replace_contents(batch: Unknown, place: Place) -> None:
    is_argument = isinstance(origins_of(batch.place)[0], Argument)
    batch.place, batch.parts = place, None
    if is_argument and batch.basis and has_parts(batch.basis.place):
        _replace_contents(batch.basis, place)


def _store_in_tensor(
    frame: Frame, target: ast.Subscript, owner: Placed, indices: list[Operand], stored: Operand
) -> None:
    value = stored[0]
    # Unlike a read, a store accepts indices from the device.
    _check_indices(frame, target, owner, indices, Contact.ASSOCIATE)
    note_write(owner)
    for origin in origins_of(owner.place) if frame.state.loops else ():
        origin.usage.is_filled_in_a_loop = True
        origin.usage.holds_results |= not _is_from_a_given_list(frame, value)
        origin.usage.is_filled_in_evaluation |= frame.mode.no_grad
    if not isinstance(value, Placed):
        return
    is_advanced = any(_selects_many(frame, index) for index in indices)
    if is_advanced and (value.rank or (value.rank is None and not may_be_on_host(value.place))):
        meetings.combine(frame, target, [(owner, target.value), stored], in_place=True)
    elif is_off_host(value.place):
        if isinstance(value, Unknown):
            value.note_array_use()
        # Slices are copied across devices, which is legal but shows where the table belongs.
        for origin in origins_of(owner.place):
            origin.belongs_with = origin.belongs_with or value


def _is_from_a_given_list(frame: Frame, value: Value) -> bool:
    """As in `padded[i, :n] = sequences[i]`, which only lays the caller's tensors out anew."""
    whole = value.basis if isinstance(value, Unknown) else None
    is_an_item = isinstance(value, Unknown) and (value.item_of or value.first_read)
    return bool(is_an_item) and whole in frame.notes.unknown_arguments and not has_shape(whole)


def _selects_many(frame: Frame, operand: Operand) -> bool:
    index, node = operand
    if not isinstance(index, Tensor):
        return isinstance(index, Sequence) and index.is_list
    if index.rank is None:  # an item of something is most often one number
        return not isinstance(node, ast.Subscript) and not _is_loop_variable(frame, node)
    return bool(index.rank)
