"""Repairs a mismatch where the two tensors meet, which leaves every other use as it was."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator

from placefix.interpreter.observations import Contact, Meeting
from placefix.interpreter.origins import Argument, Origin, history_of, origins_of
from placefix.interpreter.places import device_roots, is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import Sequence, Unknown, has_graph
from placefix.model.changes import Append, Change
from placefix.placement.anchors import Anchor, Source, anchors_for
from placefix.placement.causes import Cause, Mismatch, is_callers_slip, is_model_state
from placefix.placement.facts import PlacementFacts
from placefix.placement.validity import for_every_caller
from placefix.placement.visible import value_at
from placefix.rules.repairs.edits import build_there, move_items
from placefix.rules.repairs.holders import move_holder
from placefix.rules.repairs.origins import pin_to_device, repair_at_origin
from placefix.semantic.definitions import names_read
from placefix.semantic.nodes import is_path


def repairs(facts: PlacementFacts, cause: Cause) -> Iterator[tuple[Mismatch, list[Change] | None]]:
    """The mismatches with this cause that are worth reporting, each with its best repair."""
    own = (one for one in facts.caused_by(cause) if not _is_repaired_nearer_home(facts, one))
    unrepaired: set[Origin] = set()
    for mismatch, changes in once_per_slip(own, lambda one: repair(facts, one)):
        # What a failed operation may have left on the host is no fault of its own.
        if mismatch.culprit in unrepaired and device_roots(mismatch.meeting.stray.place):
            continue
        if is_worth_reporting(facts, mismatch.meeting, changes):
            unrepaired.update(() if changes else [mismatch.culprit])
            yield mismatch, changes


def once_per_slip(
    mismatches: Iterable[Mismatch], plan: Callable[[Mismatch], list[Change] | None]
) -> Iterator[tuple[Mismatch, list[Change] | None]]:
    """One input may fail all through a model, and the first repair that is found serves for all."""
    planned: dict[Hashable, list[Change] | None] = {}
    for mismatch in mismatches:
        slip = mismatch.slip
        planned[slip] = planned.get(slip) or plan(mismatch)
        yield mismatch, planned[slip]


def _is_repaired_nearer_home(facts: PlacementFacts, mismatch: Mismatch) -> bool:
    """Whether the function that builds the tensor has a fix of its own, which settles this too."""
    if mismatch.meeting.snapshot.context is mismatch.culprit.context:
        return False
    others = [o for o in facts.mismatches_at[mismatch.culprit.node] if not o.may_be_wanted_on_host]
    nearer = [one for one in others if one.meeting.snapshot.context is one.culprit.context]
    if any(repair_at_origin(facts, one.meeting) for one in nearer):
        return True
    direct = next((one for one in others if not one.is_from_a_summary), None)
    if not mismatch.is_from_a_summary or direct is None:
        return False
    return bool(repair_at_origin(facts, direct.meeting)) and not repair_at_origin(
        facts, mismatch.meeting
    )


def _in_its_own_function(facts: PlacementFacts, mismatch: Mismatch) -> list[Change] | None:
    """The fix that it would get with no caller in sight, where this caller names no device."""
    if mismatch.culprit.context is mismatch.meeting.snapshot.context:
        return None
    own = (one for one in facts.for_any_caller(mismatch.culprit) if not one.may_be_wanted_on_host)
    return next(filter(None, (repair_at_origin(facts, one.meeting) for one in own)), None)


def repair(facts: PlacementFacts, mismatch: Mismatch) -> list[Change] | None:
    meeting = mismatch.meeting
    # Data that the program moves piece by piece may not fit on the device whole.
    indexed = origins_of(meeting.stray.place) if meeting.contact is Contact.INDEXED else []
    tied = (use for one in indexed for other in one.partners for use in facts.downstream(other))
    is_data = any(one.usage.is_moved for one in (*indexed, *tied))
    return (
        move_holder(meeting)
        or (repair_at_use(facts, meeting) if is_data and is_chosen(meeting.place) else None)
        or repair_at_origin(facts, meeting)
        or _in_its_own_function(facts, mismatch)
        or repair_at_use(facts, meeting)
        or pin_to_device(facts, meeting)
    )


def repair_at_use(facts: PlacementFacts, meeting: Meeting) -> list[Change] | None:
    snapshot, node = meeting.snapshot, meeting.stray_node
    strays = origins_of(meeting.stray.place)
    if _is_from_a_caller(meeting) or any(one.is_from_a_side_path for one in strays):
        return None
    is_state = all(map(is_model_state, strays))
    if device_roots(meeting.stray.place) and not is_chosen(meeting.place) and not is_state:
        return None  # the path on which it is on the host may never be taken
    if meeting.contact is Contact.INDEXED or (
        meeting.contact is Contact.TARGET
        and is_chosen(meeting.place)
        and is_on_host(meeting.stray.place)
    ):
        if meeting.other_node is None or not is_tensor(meeting.other, snapshot.branch):
            return None
        is_update = meeting.contact is Contact.TARGET
        if is_update and (
            facts.is_unconvertible(meeting.other_node) or _would_train_on_host(facts, meeting)
        ):
            return None
        return [Append(snapshot.file, meeting.other_node, ".cpu()")]
    if meeting.contact is not Contact.OPERAND or meeting.is_update:
        return None
    if node is None:
        return _move_each(facts, meeting)
    is_input = isinstance(meeting.stray, Unknown) and is_chosen(meeting.place)
    if not is_tensor(meeting.stray, snapshot.branch) and not is_input:
        return None
    if facts.may_lack_a_device(snapshot, _without_numbers(node), meeting.stray.place):
        return None
    anchor = _anchor(facts, meeting)
    if anchor is None:
        return None
    moved = _without_numbers(node)
    made = (one for one in strays if one.node is moved)
    built = (build_there(facts, one, anchor) for one in made if not one.usage.is_random)
    return next(filter(None, built), None) or [Append(snapshot.file, moved, anchor.move)]


def _would_train_on_host(facts: PlacementFacts, meeting: Meeting) -> bool:
    """As `loss += term.cpu()` would, where nothing needs `loss` there."""
    uses = (use for origin in origins_of(meeting.stray.place) for use in facts.downstream(origin))
    return has_graph(meeting.other) and not any(use.usage.needs_host for use in uses)


def _move_each(facts: PlacementFacts, meeting: Meeting) -> list[Change] | None:
    """Move a tuple of tensors, such as the state of an LSTM."""
    snapshot, anchor = meeting.snapshot, _anchor(facts, meeting)
    for node in meeting.node.args if isinstance(meeting.node, ast.Call) and anchor else ():
        match value_at(snapshot, node):
            case Sequence(list(items), is_list=False, fields=()) if (
                anchor and meeting.stray in items
            ):
                is_plain = all(is_tensor(one, snapshot.branch) for one in items)
                return move_items(snapshot, node, "tuple", anchor) if is_plain else None
    return None


def _is_from_a_caller(meeting: Meeting) -> bool:
    """One caller's slip is no reason to change a library's function, or any model's."""
    if meeting.snapshot.run.is_program:
        return is_callers_slip(meeting.snapshot.context, meeting.stray.place)
    return any(isinstance(one, Argument) for one in history_of(meeting.stray.place))


def _without_numbers(node: ast.expr) -> ast.expr:
    """The `t` of `0.9 * t`."""
    match node:
        case ast.BinOp(ast.Constant(), _, inner) | ast.BinOp(inner, _, ast.Constant()):
            return _without_numbers(inner)
    return node


def is_worth_reporting(
    facts: PlacementFacts, meeting: Meeting, changes: list[Change] | None
) -> bool:
    """A mismatch that is only likely is not worth a finding that has no edit to show."""
    if meeting.contact is Contact.INDEXED and not meeting.other.rank:
        # A 0-dimensional index is legal, so only an edit at the origin is sure to be of use.
        is_at_use = changes == repair_at_use(facts, meeting)
        return is_chosen(meeting.place) or (bool(changes) and not is_at_use)
    # Copies at its other uses would leave this one to crash.
    is_copied = any(one.usage.is_moved for one in origins_of(meeting.stray.place))
    is_left_over = (meeting.is_update or is_copied) and meeting.contact is Contact.OPERAND
    return bool(changes) or is_left_over or (meeting.contact.is_proven and is_chosen(meeting.place))


def _anchor(facts: PlacementFacts, meeting: Meeting) -> Anchor | None:
    snapshot, other = meeting.snapshot, meeting.other_node
    anchors = [a for a in anchors_for(snapshot, meeting.place) if not may_be_on_host(a.place)]
    if snapshot.function is None and anchors:
        return anchors[0]
    # In a function, the other operand is the one anchor that is right for every caller.
    if other is not None and is_path(other) and is_tensor(meeting.other, snapshot.branch):
        code = ast.unparse(other).replace("'", snapshot.file.quote)
        return Anchor(f"{code}.device", Source.TENSOR, meeting.place)
    anchors = for_every_caller(facts, anchors, snapshot.context, meeting.stray.place)
    used = set(names_read(other or meeting.node))
    nearby = [a for a in anchors if not a.is_fixed and a.variables & used]
    return next(iter(nearby or anchors), None)
