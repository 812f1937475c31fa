"""Leaves out the mismatches that may only follow from another, until that one is repaired."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.interpreter.contexts import Context
from placefix.interpreter.objects import Model, is_in_model
from placefix.placement.causes import Cause, Mismatch, is_callers_slip


def without_consequences(found: list[Mismatch]) -> list[Mismatch]:
    models = {one: one.meeting.unmoved.model for one in found if one.meeting.unmoved}
    unmoved = set(models.values())
    forgotten = {model for one, model in models.items() if one.cause is Cause.MODEL}
    slips = {one for one in found if _is_a_slip(one)}
    misfed = {call for one in slips for call in _calls(one) if is_in_model(call)}

    gathered = [one.meeting.snapshot for one in found if one.accumulator]
    accidental = {one.meeting.node for one in found if one.cause is not Cause.DELIBERATE}

    def is_consequence(mismatch: Mismatch) -> bool:
        there = mismatch.meeting.snapshot
        if mismatch.cause is Cause.DELIBERATE and mismatch.is_from_last_pass:
            return mismatch.meeting.node in accidental  # the first pass has the same fault
        if mismatch.cause is not Cause.DELIBERATE and any(
            there.context is one.context and there.time > one.time for one in gathered
        ):
            return True  # it may have met that result, which is to be on the host
        if mismatch in models and not unmoved.isdisjoint(_originals(models[mismatch])):
            return True  # a copy goes where the original does
        if mismatch.cause in (Cause.MODEL, Cause.BATCH):
            return False
        # What a model builds beside its weights or its inputs is on the host as long as they are.
        return any(
            call.receiver in forgotten or (call in misfed and mismatch not in slips)
            for call in _calls(mismatch)
        )

    return [one for one in found if not is_consequence(one)]


def _originals(model: Model) -> Iterator[Model]:
    while original := model.history.copy_of:
        yield (model := original)


def _is_a_slip(mismatch: Mismatch) -> bool:
    meeting = mismatch.meeting
    return meeting.contact.is_proven and is_callers_slip(
        meeting.snapshot.context, meeting.stray.place
    )


def _calls(mismatch: Mismatch) -> Iterator[Context]:
    return mismatch.meeting.snapshot.context.stack()
