"""The attributes and items of values of unknown type, and of batches."""

from __future__ import annotations

import ast
from itertools import filterfalse

from placefix.interpreter.contents import map_leaves
from placefix.interpreter.contexts import CLOCK
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join
from placefix.interpreter.objects import Batch, Weights
from placefix.interpreter.origins import (
    Argument,
    Assigned,
    Deliberate,
    Follower,
    ListedPart,
    Part,
    Unpacked,
    has_parts,
    history_of,
    is_empty,
    origins_of,
    through,
)
from placefix.interpreter.places import Place, Root, Symbol, is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.proofs import is_tensor, was_ever_a_tensor
from placefix.interpreter.values import (
    SOME,
    Device,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    has_shape,
)

ANY_ITEM = "<any>"  # a key in angle brackets is no code


def part_of(frame: Frame, owner: Unknown, key: str, *, is_item: bool = False) -> Value:
    """An attribute or item. It stays one object, so that what is learnt about it adds up."""
    if owner.parts is None:
        owner.parts = {}
    if key not in owner.parts:
        part = _device_of(owner) if key == ".device" else _unknown_part(owner, key, is_item)
        owner.parts[key], part.first_read = part, frame.now()
        if isinstance(part, Unknown) and key in (".weight", ".grad"):
            part.note_shape(frame.branch)
    return owner.parts[key]


def _device_of(owner: Unknown) -> Placed:
    if owner.place or owner.has_shape or owner.is_output or was_ever_a_tensor(owner):
        return Device(owner.place)
    return Device((Symbol(is_chosen=True),))  # a setting, such as `args.device`


def _unknown_part(owner: Unknown, key: str, is_item: bool) -> Unknown:
    part = Unknown(held_by=owner.held_by, inside=owner.inside, result_of=owner.result_of)
    part.is_from_numpy = owner.is_from_numpy or key == ".dataset"
    if key[0] == "." and (owner.layer_of or owner.is_module):
        part.result_of += (key,)
    is_moved = owner.basis is not None and is_chosen(owner.place)  # and its parts with it
    if is_item or is_moved or owner.is_output or may_be_on_host(owner.place):
        part.place, part.is_output = owner.place, owner.is_output
        # The items of a batch are batches, but those of one of its tensors may be numbers.
        is_row = key == ANY_ITEM and any(isinstance(one, Part) for one in history_of(owner.place))
        part.rank = SOME if owner.rank and has_parts(owner.place) and not is_row else None
        part.basis = owner if is_item else None
        part.may_be_array = owner.is_output and key.startswith("['")  # boxes, say, or words
    elif key in (".weight", ".bias") and owner.held_by:  # of a layer of that model
        part.place = owner.held_by
    elif owner.place:
        part.place = (Symbol(peers=owner.held_by),)
    return part


def note_container(value: Unknown) -> None:
    """It is unpacked or looped over, so it may be a list, which has no `.to()`."""
    while not was_ever_a_tensor(value):
        for origin in origins_of(value.place):
            origin.is_whole &= isinstance(origin, Batch)
        if value.basis is None or value.first_read is not value.basis.first_read:
            break
        value = value.basis  # the same value, before it was passed or returned


def note_moved_field(owner: Value | None) -> None:
    """After `graph.ndata["x"] = x.cuda()`, a sample is no longer on the host as a whole."""
    if isinstance(owner, Unknown) and has_parts(owner.place):
        owner.place = ()


def note_store(owner: Unknown, key: str) -> None:
    owner.stored_at = {**(owner.stored_at or {}), key: next(CLOCK)}


def replace_part(frame: Frame, owner: Unknown, key: str, value: Value) -> None:
    parts = owner.parts = owner.parts or {}
    note_store(owner, key)
    is_data = any(not isinstance(origin, Weights) for origin in origins_of(owner.place))
    if key == ".device" and isinstance(value, Device):  # a setting, which every branch makes
        old = parts.get(key)
        value = (
            join(old, value) if isinstance(old, Device) and frame.branch else value.at(value.place)
        )
        assert isinstance(value, Placed)
        parts[key], value.first_read = value, frame.now()._replace(branch=())
        return
    is_conditional = frame.branch and not is_data
    parts[key] = join(parts.get(key) or Unknown(), value) if is_conditional else value


def as_part(frame: Frame, value: Value, node: ast.expr, variable: str | None = None) -> Value:
    """Give an item of a batch an origin of its own, so that it can be moved alone."""
    if isinstance(value, Sequence) and variable and frame.run.is_program:
        return _as_listed_part(frame, value, node, variable)
    if not isinstance(value, Tensor | Unknown):
        return value
    if has_parts(value.place):
        origin: Unpacked = frame.origin(Part, node, value)
    elif variable and frame.run.is_program and _is_one_of_several_results(frame, value):
        origin = frame.origin(Unpacked, node, value)
    else:
        return value
    origin.variable = variable
    origin.value = value.at(through(origin, value.place))
    return origin.value


def _as_listed_part(frame: Frame, items: Sequence, node: ast.expr, variable: str) -> Value:
    dicts = _dicts_in(items)
    every = [field for one in dicts for field in one.members()] or items.members()
    tensors = [one for one in every if isinstance(one, Placed) and _is_batched(frame, one)]
    if not (items.is_list or dicts) or not tensors or len(tensors) < len(every):
        frame.observations.unconvertible.add((frame.run.entry, node))
        return items
    origin = frame.origin(ListedPart, node)
    batches = (one for one in origins_of(tensors[0].place) if isinstance(one, Batch))
    origin.is_whole &= not any(batch.loader.has_mixed_fields for batch in batches)
    passed = {id(one): one.at(through(origin, one.place)) for one in tensors}
    listed = map_leaves(items, lambda leaf, _: passed[id(leaf)])
    origin.variable, origin.value, origin.is_tuple = variable, tensors[0], not items.is_list
    origin.dicts += _dicts_in(listed)
    return listed


def _dicts_in(items: Value) -> tuple[Mapping, ...]:
    """If it holds any number of plain ones, and nothing else."""
    match items:
        case Sequence(None, Mapping(builtin="dict") as each, is_lazy=False):
            return (each,)
    return ()


def _is_batched(frame: Frame, value: Placed) -> bool:
    return has_parts(value.place) and (has_shape(value) or is_tensor(value, frame.branch))


def _is_one_of_several_results(frame: Frame, value: Placed) -> bool:
    match frame.statement:
        case ast.Assign([ast.Tuple()], ast.Call() | ast.Subscript()) | ast.For(
            ast.Tuple(), ast.Call()
        ):
            is_data = not any(isinstance(root, Weights) for root in value.place)
            return value.is_certain and is_on_host(value.place) and is_data
    return False


def as_assigned(frame: Frame, value: Value, source: ast.expr) -> Value:
    """Give host data an origin where a program prepares it, which is where others are moved."""
    if not isinstance(value, Placed) or not value.rank or not is_on_host(value.place):
        return value
    if not frame.run.is_program or frame.is_in_model or frame.mode.may_be_cpu_path:
        return value
    origins = origins_of(value.place)
    is_made_here = all(
        one.snapshot.statement is frame.statement and type(one) is not Argument for one in origins
    )
    is_data = not any(isinstance(one, Weights | Deliberate) or is_empty(one) for one in origins)
    is_drawn = isinstance(value, Unknown) and isinstance(source, ast.Call)  # `x = next(batches)`
    is_tensor_like = (
        (isinstance(value, Tensor) and value.is_certain) or has_shape(value) or is_drawn
    )
    if is_made_here or not is_data or not is_tensor_like:
        return value
    origin = frame.origin(Assigned, source)
    origin.value = value.at(through(origin, value.place))
    return origin.value


def without_loose_parts(listed: Value) -> Value:
    """In a list whose order is lost, a count from a batch would pass for one of the tensors."""

    def is_loose(root: Root) -> bool:
        parts = [one.value for one in history_of((root,)) if isinstance(one, Part)]
        return bool(parts) and not any(has_shape(one) or was_ever_a_tensor(one) for one in parts)

    item = listed.rest if isinstance(listed, Sequence) else None
    if not isinstance(item, Placed) or not any(map(is_loose, item.place)):
        return listed
    return Sequence(None, item.at(tuple(filterfalse(is_loose, item.place))))


def beside(frame: Frame, place: Place, node: ast.expr) -> Place:
    """The place of a new tensor that follows another. Moving it does not move the other."""
    return through(frame.origin(Follower, node), place) if has_parts(place) else place
