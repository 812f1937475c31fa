"""Repairs a mismatch where the two tensors meet, which leaves every other use as it was."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.anchors import Anchor, Source, anchors_for
from placefix.interpreter.causes import Cause, Mismatch
from placefix.interpreter.facts import LIKELY, Contact, Facts, Meeting
from placefix.interpreter.places import OriginKind, device_roots, has_origins, is_chosen, origins_of
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import Unknown
from placefix.model.changes import Append, Change
from placefix.rules.repairs.origins import pin_to_device, repair_at_origin
from placefix.rules.repairs.syntax import is_plain_path, without_numbers


def repairs(facts: Facts, cause: Cause) -> Iterator[tuple[Mismatch, list[Change] | None]]:
    """The mismatches with this cause that are worth reporting, each with its best repair."""
    for mismatch in facts.caused_by(cause):
        if not _is_repaired_nearer_home(facts, mismatch):
            changes = repair(facts, mismatch.meeting)
            if is_worth_reporting(facts, mismatch.meeting, changes):
                yield mismatch, changes


def _is_repaired_nearer_home(facts: Facts, mismatch: Mismatch) -> bool:
    """Whether the function that builds the tensor has a fix of its own, which settles this too."""
    if mismatch.meeting.snapshot.frame is mismatch.culprit.snapshot.frame:
        return False
    return any(
        other.meeting.snapshot.frame is other.culprit.snapshot.frame
        and repair_at_origin(facts, other.meeting)
        for other in facts.mismatches_at[mismatch.culprit.node]
    )


def repair(facts: Facts, meeting: Meeting) -> list[Change] | None:
    # Data that the program moves piece by piece may not fit on the device whole.
    is_data = meeting.contact is Contact.INDEXED and any(
        o.moved for o in origins_of(meeting.stray.place)
    )
    return (
        (repair_at_use(facts, meeting) if is_data and is_chosen(meeting.place) else None)
        or repair_at_origin(facts, meeting)
        or repair_at_use(facts, meeting)
        or pin_to_device(facts, meeting)
    )


def repair_at_use(facts: Facts, meeting: Meeting) -> list[Change] | None:
    snapshot, node = meeting.snapshot, meeting.stray_node
    history = (o for origin in origins_of(meeting.stray.place) for o in origin.upstream())
    if not snapshot.frame.run.is_program and any(o.step is OriginKind.ARGUMENT for o in history):
        return None  # one caller's mistake is no reason to change a library's function
    if device_roots(meeting.stray.place) and not is_chosen(meeting.place):
        return None  # the path on which it is on the host may never be taken
    if meeting.contact is Contact.INDEXED or (
        meeting.contact is Contact.TARGET and is_chosen(meeting.place)
    ):
        if meeting.other_node is None or not is_tensor(meeting.other, snapshot.block):
            return None
        return [Append(snapshot.file, meeting.other_node, ".cpu()")]
    if meeting.contact is not Contact.OPERAND or node is None:
        return None
    is_input = type(meeting.stray) is Unknown and is_chosen(meeting.place)
    if not is_tensor(meeting.stray, snapshot.block) and not is_input:
        return None
    if facts.may_lack_a_device(snapshot, without_numbers(node), meeting.stray.place):
        return None
    anchor = _anchor(meeting)
    return [Append(snapshot.file, without_numbers(node), anchor.move)] if anchor else None


def is_worth_reporting(facts: Facts, meeting: Meeting, changes: list[Change] | None) -> bool:
    """A mismatch that is only likely is not worth a finding that has no edit to show."""
    if meeting.contact is Contact.INDEXED and not meeting.other.rank:
        # A 0-dimensional index is legal, so only an edit at the origin is sure to be of use.
        is_at_use = changes == repair_at_use(facts, meeting)
        return is_chosen(meeting.place) or (bool(changes) and not is_at_use)
    return bool(changes) or (meeting.contact not in LIKELY and is_chosen(meeting.place))


def _anchor(meeting: Meeting) -> Anchor | None:
    snapshot, other = meeting.snapshot, meeting.other_node
    anchors = [a for a in anchors_for(snapshot, meeting.place) if not has_origins(a.place)]
    if snapshot.frame.function is None and anchors:
        return anchors[0]
    # In a function, the other operand is the one anchor that is right for every caller.
    if other is not None and is_plain_path(other) and is_tensor(meeting.other, snapshot.block):
        return Anchor(f"{ast.unparse(other)}.device", Source.TENSOR, meeting.place)
    used = {node.id for node in ast.walk(other or meeting.node) if type(node) is ast.Name}
    nearby = [a for a in anchors if not a.is_fixed and a.code.partition(".")[0] in used]
    return next(iter(nearby or anchors), None)
