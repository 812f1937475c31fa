"""Calls the `to` method that an object has for its tensors, where the program forgot to."""

from __future__ import annotations

import ast

from placefix.interpreter.objects import Attribute, Model
from placefix.interpreter.observations import Meeting
from placefix.interpreter.origins import history_of
from placefix.interpreter.places import is_chosen
from placefix.interpreter.summaries import ClassSummary
from placefix.interpreter.values import NONE
from placefix.model.changes import Change, InsertStatement
from placefix.placement.anchors import anchors_for
from placefix.semantic.definitions import attributes_assigned, attributes_used
from placefix.semantic.signatures import positional_parameters


def move_holder(meeting: Meeting) -> list[Change] | None:
    """`storage.to(device)`, straight after `storage = Storage(...)`."""
    stored = (one for one in history_of(meeting.stray.place) if isinstance(one, Attribute))
    attribute = next(filter(_would_be_moved, stored), None)
    site = attribute.owner.call_site if attribute and is_chosen(meeting.place) else None
    if site is None or site.snapshot is None or not meeting.contact.is_proven:
        return None
    there, anchors = site.snapshot, anchors_for(site.snapshot, meeting.place)
    match there.statement:
        case ast.Assign([ast.Name() | ast.Attribute() as target], site.node) if anchors:
            code = f"{there.file.code(target)}.to({anchors[0].code})"
            return [InsertStatement(there.file, there.statement, "after", code)]
    return None


def _would_be_moved(attribute: Attribute) -> bool:
    """Whether its owner is still unmoved, and has a `to(device)` that sets this attribute."""
    owner, method = attribute.owner, attribute.owner.method("to")
    if not method or isinstance(method.node, ast.Lambda) or isinstance(owner, Model) or owner.place:
        return False
    takes_a_device = len(positional_parameters(method.node.args)) == 2
    moved = attributes_assigned(method.node.body)
    if not takes_a_device or attribute.name not in moved or "cuda" in attributes_used(method.node):
        return False
    # It is called straight after `__init__`, so all that it moves must be there by then.
    ready = owner.cls.built if owner.cls else ClassSummary()
    return all(ready.attribute(name) not in (None, NONE) for name in moved - {"device"})
