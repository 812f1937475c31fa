"""Mismatches that are likely, not proven: those that a function leaves for callers out of sight.

They are recorded only on runs with unknown arguments. Where a program's own calls are known, what
it goes on to do with the tensor decides.
"""

from __future__ import annotations

import ast

from placefix.interpreter.contents import leaves
from placefix.interpreter.facts import Contact
from placefix.interpreter.frames import Frame, Snapshot, Variables
from placefix.interpreter.library import meetings
from placefix.interpreter.places import Origin, OriginKind, device_roots, has_origins, origins_of
from placefix.interpreter.proofs import is_tensor, was_ever_a_tensor
from placefix.interpreter.values import Distribution, Placed, Tensor, Value


def note_results(frame: Frame, parameters: list[Value]) -> None:
    """A function that is given tensors should answer on their device."""
    answers = [
        (leaf, node, snapshot)
        for value, node, snapshot in frame.returned
        for leaf in leaves(value)
        if isinstance(leaf, Tensor | Distribution)
    ]
    # Some answers are on the device and some are not, which no caller can have asked for.
    is_odd_one_out = not frame.leaves_device and any(device_roots(a.place) for a, _, _ in answers)
    for leaf, node, snapshot in answers:
        if snapshot is None or node is None:
            continue
        for origin in origins_of(leaf.place):
            models = [origin.follows] if was_ever_a_tensor(origin.follows) else []
            if is_odd_one_out or _is_sized_table(frame, leaf, origin):
                models.append(_model_for(origin, snapshot, parameters))
            for model in filter(None, models):
                stray = leaf.at((origin,))
                meetings.record(frame, Contact.RESULT, node, (stray, None), (model, None), snapshot)


def _is_sized_table(frame: Frame, result: Placed, origin: Origin) -> bool:
    return bool(result.rank) and not origin.is_from_data and not frame.leaves_device


def _model_for(origin: Origin, snapshot: Snapshot, parameters: list[Value]) -> Placed | None:
    """The tensor that a result takes after: what sizes it, or else was given first."""
    names = (node.id for node in ast.walk(origin.node) if type(node) is ast.Name)
    named = [origin.snapshot.variables.get(name) for name in names]
    for value in (*named, *parameters):
        is_away = isinstance(value, Placed) and value.place and not has_origins(value.place)
        if isinstance(value, Placed) and is_away and is_tensor(value, snapshot.block):
            return value
    return None


def note_twins(one: Variables, other: Variables, before: Variables) -> None:
    """A tensor that one branch makes on the host belongs where the other branch makes it."""
    for name, value in one.items():
        twin = other.get(name)
        if type(value) is Tensor and type(twin) is Tensor and value is not twin:
            for stray, model in ((value, twin), (twin, value)):
                is_new = before.get(name) not in (value, twin) and model.certain
                if is_new and model.place and not has_origins(model.place):
                    for origin in origins_of(stray.place):
                        origin.follows = origin.follows or model


def note_half_followers(frame: Frame) -> None:
    """A factory that copies a tensor's dtype, or is filled from one, belongs with that tensor."""
    for origin in list(frame.origins.values()):
        if origin.step is OriginKind.FACTORY and origin.follows and not origin.is_only_a_number:
            stray, model = (Tensor((origin,), origin.rank), None), (origin.follows, None)
            meetings.record(frame, Contact.FOLLOWER, origin.node, stray, model, origin.snapshot)
