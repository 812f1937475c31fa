"""Decides which meetings are real mismatches, and what kind of mistake lies behind each."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from placefix.interpreter.facts import LIKELY, Contact, Meeting
from placefix.interpreter.frames import Frame
from placefix.interpreter.places import (
    Origin,
    OriginKind,
    Symbol,
    beginnings_of,
    is_chosen,
    origins_of,
)
from placefix.interpreter.proofs import was_ever_a_tensor
from placefix.interpreter.values import Distribution, Instance, Placed, Tensor, Unknown


class Cause(Enum):
    FACTORY = auto()
    HELPER = auto()
    CONVERSION = auto()
    BATCH = auto()
    DISCARDED_MOVE = auto()
    ATTRIBUTE = auto()
    DISTRIBUTION = auto()
    CONSTANT = auto()
    DELIBERATE = auto()
    MODEL = auto()
    LAYER_IN_FORWARD = auto()
    HIDDEN_LAYERS = auto()


@dataclass(frozen=True, slots=True)
class Mismatch:
    meeting: Meeting
    cause: Cause
    culprit: Origin  # the line at fault


def diagnose(meetings: list[Meeting]) -> list[Mismatch]:
    found = (_diagnose(meeting) for meeting in meetings if _is_real(meeting))
    return [mismatch for mismatch in found if mismatch is not None]


def _is_real(meeting: Meeting) -> bool:
    if not _was_ever_a_tensor(meeting.other) or not _may_be_on_device(meeting):
        return False
    if type(meeting.stray) is Unknown and meeting.contact is not Contact.WEIGHTS:
        steps = {start.step for start in beginnings_of(meeting.stray.place)}
        is_input = type(meeting.other) is Tensor and meeting.other_node is None
        return (
            _was_ever_a_tensor(meeting.stray)
            or is_input
            or (OriginKind.BATCH in steps and meeting.contact is not Contact.INDEXED)
        )
    return True


def _may_be_on_device(meeting: Meeting) -> bool:
    if is_chosen(meeting.place):
        return True
    # A test has no callers, so its tensors are on a device only if it puts them there.
    is_test = meeting.snapshot.frame.run.module.is_test
    return not is_test and not any(type(r) is Symbol and r.needs_host for r in meeting.place)


def _was_ever_a_tensor(value: Placed) -> bool:
    is_likely = type(value) is Unknown and (
        value.is_output or (value.has_shape and is_chosen(value.place))
    )
    return is_likely or was_ever_a_tensor(value)


def _diagnose(meeting: Meeting) -> Mismatch | None:
    if meeting.module is not None:
        return _diagnose_module(meeting, meeting.module)
    history = [o for origin in origins_of(meeting.stray.place) for o in origin.upstream()]
    beginnings = [origin for origin in history if not origin.sources]
    is_proven = meeting.contact not in LIKELY

    def first(step: OriginKind) -> Origin | None:
        return next((origin for origin in beginnings if origin.step is step), None)

    if not is_proven and any(use.moved for o in history for use in o.downstream()):
        return None  # it is moved when that is needed
    if (
        not is_proven
        and meeting.contact is not Contact.HANDOFF
        and any(o.is_random for o in beginnings)
    ):
        return None  # on another device, a program that works would draw other numbers
    if not is_proven and any(o.steers and o.rank for o in beginnings):
        return None
    if meeting.contact is Contact.HANDOFF and any(o.is_placeholder for o in beginnings):
        return None
    if origin := first(OriginKind.DELIBERATE):
        is_news = is_proven and is_chosen(meeting.place)
        return Mismatch(meeting, Cause.DELIBERATE, origin) if is_news else None
    if origin := next((o for o in history if o.discarded_move), None):
        return Mismatch(meeting, Cause.DISCARDED_MOVE, origin)
    if origin := next((o for o in history if _is_state_of_module(o)), None):
        is_distribution = type(meeting.stray) is Distribution or not origin.is_whole
        cause = (
            Cause.DISTRIBUTION if is_distribution and origin.is_distribution else Cause.ATTRIBUTE
        )
        return Mismatch(meeting, cause, origin) if is_proven else None
    if origin := first(OriginKind.BATCH):
        return Mismatch(meeting, Cause.BATCH, origin) if is_chosen(meeting.place) else None
    if not beginnings or first(OriginKind.MODULE):
        return None
    origin = beginnings[0]
    is_global = (
        origin.snapshot.frame.function is None and meeting.snapshot.frame.function is not None
    )
    if is_global and not any(o.step is OriginKind.ARGUMENT for o in history):
        return Mismatch(meeting, Cause.CONSTANT, origin)
    if origin.step is OriginKind.CONVERSION:
        return Mismatch(meeting, Cause.CONVERSION, origin)
    is_from_helper = any(o.step is OriginKind.RESULT for o in history)
    return Mismatch(meeting, Cause.HELPER if is_from_helper else Cause.FACTORY, origin)


def _diagnose_module(meeting: Meeting, module: Instance) -> Mismatch | None:
    origin = next((o for o in origins_of(meeting.module_place) if o.owner is module), None)
    if module.stored_as is not None:
        return Mismatch(meeting, Cause.HIDDEN_LAYERS, module.stored_as)
    if origin is None or meeting.contact in LIKELY or not module.has_weights:
        return None
    if origin.step is OriginKind.DELIBERATE:
        return Mismatch(meeting, Cause.DELIBERATE, origin) if is_chosen(meeting.place) else None
    frame = origin.snapshot.frame
    if frame.is_in_model and not is_being_built(frame):
        return Mismatch(meeting, Cause.LAYER_IN_FORWARD, origin)
    if is_chosen(meeting.place):
        return Mismatch(meeting, Cause.MODEL, origin)
    is_local = frame is meeting.snapshot.frame and module.cls is None and not is_being_built(frame)
    return Mismatch(meeting, Cause.LAYER_IN_FORWARD, origin) if is_local else None


def _is_state_of_module(origin: Origin) -> bool:
    is_on_module = origin.step is OriginKind.ATTRIBUTE and bool(
        origin.owner and origin.owner.is_module
    )
    return is_on_module and is_being_built(origin.snapshot.frame)


def is_being_built(frame: Frame) -> bool:
    """Whether the frame is an `__init__`, or a method that the `__init__` calls."""
    current: Frame | None = frame
    while current is not None and current.receiver is frame.receiver and current.function:
        if current.function.name == "__init__":
            return True
        current = current.caller
    return False
