"""Turns a mismatch into a finding that shows both places."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from placefix.interpreter.observations import Contact, Meeting
from placefix.interpreter.places import is_chosen
from placefix.model.changes import AddKeyword, Append, Change
from placefix.model.finding import Finding, Fix, Label, Safety
from placefix.placement.causes import Mismatch
from placefix.source.file import Located, SourceFile

_LONGEST_QUOTE = 30


def finding(
    mismatch: Mismatch,
    message: str,
    label: str,
    help: str,
    changes: Sequence[Change] | None,
    safety: Safety = Safety.SAFE,
) -> Finding:
    culprit, meeting = mismatch.culprit, mismatch.meeting
    safety = Safety.UNSAFE if mismatch.may_be_wanted_on_host else safety
    return Finding(
        message,
        Label(culprit.snapshot.file.span(culprit.node), label),
        help,
        meeting_label(meeting),
        Fix(tuple(dict.fromkeys(changes)), safety) if changes else None,
    )


def meeting_label(meeting: Meeting) -> Label:
    return Label(meeting.snapshot.file.span(meeting.node), _describe(meeting))


def where(mismatch: Mismatch) -> str:
    """Tells apart the findings of one tensor that needs an edit at each of its uses."""
    snapshot = mismatch.meeting.snapshot
    function = snapshot.function
    return f"in `{function.name}`" if function else "at the top level"


def help_for(changes: Sequence[Change] | None, advice: str) -> str:
    """Say what the fix does, where that is a single kind of edit."""
    match changes:
        case [AddKeyword(name=name, value=value), *rest] if all(
            isinstance(c, AddKeyword) for c in rest
        ):
            return f"pass `{name}={value}`"
        case [Append(file=file, node=node, suffix=suffix)]:
            return f"add `{suffix}` to {quoted(file, node, 'it')}"
    return advice


def quoted(file: SourceFile, node: Located | None, otherwise: str) -> str:
    code = file.code(node) if node else ""
    return f"`{code}`" if 0 < len(code) <= _LONGEST_QUOTE and "\n" not in code else otherwise


def callee(file: SourceFile, node: ast.expr) -> str:
    if isinstance(node, ast.Subscript):
        return quoted(file, node.value, "this array")
    return quoted(file, node.func if isinstance(node, ast.Call) else None, "this call")


def _describe(meeting: Meeting) -> str:
    is_sure = is_chosen(meeting.place)
    other = quoted(meeting.snapshot.file, meeting.other_node, "a tensor")
    if meeting.contact is Contact.RESULT:
        return "returned here, whatever device the arguments are on"
    if meeting.other_node is None and isinstance(meeting.node, ast.Call):
        other = callee(meeting.snapshot.file, meeting.node)
    verb = {Contact.INDEXED: "indexed by", Contact.HANDOFF: "passed along with"}.get(
        meeting.contact, "meets"
    )
    return f"{verb} {other} here, which {'is' if is_sure else 'may be'} on the device"
