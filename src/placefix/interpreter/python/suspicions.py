"""Mismatches that are likely, not proven: those that a function leaves for callers out of sight.

They are recorded only on runs with unknown arguments. Where a program's own calls are known, what
it goes on to do with the tensor decides.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import partial

from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Variables
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join_all
from placefix.interpreter.objects import Attribute, Model, place_of
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import meetings
from placefix.interpreter.origins import Factory, Origin, origins_of
from placefix.interpreter.places import device_roots, is_chosen, is_off_host, may_be_on_host
from placefix.interpreter.proofs import was_ever_a_tensor
from placefix.interpreter.values import (
    NONE,
    SOME,
    Distribution,
    Placed,
    Tensor,
    Unknown,
    Value,
    has_shape,
)
from placefix.semantic.nodes import attribute_name, method_of
from placefix.torchapi.operations import OPERATIONS


def note_results(frame: Frame, parameters: list[Value]) -> None:
    """A function that is given tensors should return its own on their device."""
    results = [
        (leaf, node, snapshot)
        for value, node, snapshot in frame.exits.returns
        for leaf in leaves(value)
        if isinstance(leaf, Tensor | Distribution)
    ]
    # Some results on the device and others not is what no caller can have asked for.
    is_mixed = any(device_roots(result.place) for result, _, _ in results)
    if any(may_be_on_host(result.place) for result, _, _ in results):
        _note_sibling_results([value for value, _, _ in frame.exits.returns])
    for result, node, snapshot in results:
        for origin in origins_of(result.place) if snapshot and node else ():
            origin.usage.is_returned = True
            if _collects_results(origin):
                continue
            assert snapshot and node
            others = [origin.belongs_with] if was_ever_a_tensor(origin.belongs_with) else []
            is_table = result.rank and not (isinstance(origin, Factory) and origin.is_from_data)
            if (is_mixed or is_table) and not frame.notes.leaves_device:
                others.append(meetings.related_tensor(origin, snapshot.branch, parameters))
            for other in filter(None, others):
                stray = result.at((origin,)), None
                meetings.record(frame, Contact.RESULT, node, stray, (other, None), snapshot)


def _note_sibling_results(returned: list[Value]) -> None:
    """A caller that gets a device tensor on one path cannot count on the host on another."""
    for result in (leaf for one in (*returned, join_all(returned) or NONE) for leaf in leaves(one)):
        for origin in origins_of(place_of(result)) if device_roots(place_of(result)) else ():
            origin.usage.has_device_sibling = True


def _collects_results(table: Origin) -> bool:
    """Whether an evaluation fills it, or a loop with mere numbers: such a table is for the host."""
    is_counted = table.usage.is_filled_in_a_loop and table.belongs_with is None
    return is_counted or table.usage.is_filled_in_evaluation


def note_siblings(one: Variables, other: Variables, before: Variables) -> None:
    """A tensor that one branch makes on the host belongs where the other branch makes it."""
    for name, value in one.items():
        sibling = other.get(name)
        if value is sibling or not isinstance(value, Tensor) or not isinstance(sibling, Tensor):
            continue
        for stray, placed in ((value, sibling), (sibling, value)):
            is_new = before.get(name) not in (value, sibling)
            if is_new and placed.is_certain and is_off_host(placed.place):
                for origin in origins_of(stray.place):
                    origin.belongs_with = origin.belongs_with or placed
                    origin.usage.has_device_sibling = True


def note_associates(frame: Frame) -> None:
    """A factory that copies a tensor's dtype, or is filled from one, belongs with that tensor."""
    for one in list(frame.notes.origins.values()):
        if not isinstance(one, Factory) or not one.belongs_with:
            continue
        if not (one.usage.is_scalar_operand or _collects_results(one) or _is_read_by_numpy(one)):
            stray, other = (Tensor((one,), one.rank), None), (one.belongs_with, None)
            meetings.record(frame, Contact.ASSOCIATE, one.node, stray, other, one.snapshot)


def _is_read_by_numpy(origin: Origin) -> bool:
    """Whether it goes into an attribute on which some method calls `.numpy()`."""
    source = origin.context.module.source
    match origin.snapshot.statement:
        case ast.Assign([ast.Attribute(_, name)]) if origin.context.module.role.uses_numpy:
            uses = source.model.attributes(name)
            return any(attribute_name(source.model.parent[use]) == "numpy" for use in uses)
    return False


def _has_other_methods(frame: Frame, attribute: str) -> bool:
    """As a vocabulary has, whose `size()` reads like a tensor's."""
    model = frame.context.module.source.model
    calls = filter(None, (model.call_of(model.parent[use]) for use in model.attributes(attribute)))
    methods = (method_of(call).removesuffix("_") for call in calls)
    return any(method and method not in OPERATIONS for method in methods)


def _is_sent_to_a_parameter(frame: Frame, stored: ast.expr, value: Placed) -> bool:
    """As in `self.scale = scale.to(device)`, where nothing else shows that to be a device."""
    match stored:
        case ast.Call(ast.Attribute(_, "to"), [ast.Name(name)]):
            return frame.run.symbols.get(name) in value.place
    return False


def note_kept_arguments(frame: Frame, model: Model) -> None:
    """A tensor that `__init__` is given, and keeps as it is, does not follow the model's moves."""
    given = set(frame.run.symbols.values())
    for name, (node, statement) in frame.notes.kept.items():
        value = model.attributes.get(name)
        if not isinstance(value, Tensor | Unknown) or not value.place or {*value.place} - given:
            continue
        is_array = (
            has_shape(value)
            or was_ever_a_tensor(value)
            or (isinstance(value, Unknown) and has_shape(value.basis))
        )
        is_placed = is_chosen(value.place) or _is_sent_to_a_parameter(frame, node, value)
        if is_array and not is_placed and not _has_other_methods(frame, name):
            origin = frame.new_origin(partial(Attribute, owner=model, name=name), node)
            origin.snapshot = replace(origin.snapshot, statement=statement)
            origin.is_whole = (
                False  # it may be a parameter, which a buffer would stop from training
            )
            kept = model.attributes[name] = value.at((origin,))
            kept.rank = SOME if isinstance(value, Unknown) else value.rank
