"""Picks the findings that can be what a traceback shows, and no others."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from placefix.analysis import Facts
from placefix.engine.findings import key
from placefix.explain.errors import DeviceError, Family, OnHost
from placefix.explain.matching import Spot
from placefix.interpreter.observations import Contact, Meeting
from placefix.model.changes import FunctionNode
from placefix.model.finding import Finding
from placefix.placement.causes import Mismatch
from placefix.rule import Category
from placefix.rules import all_rules, rules_in
from placefix.source.file import SourceFile, Span
from placefix.source.problem import FileProblem
from placefix.source.syntax import parse

HOST_READS = {Family.NUMPY: "device-tensor-to-numpy", Family.LENGTHS: "lengths-on-device"}
_RESTORED_OPTIMIZER = "optimizer-restored-before-move"
# What these report does its harm far from where it stands.
_ACT_AT_A_DISTANCE = ("xla-exhausted-loader", "xla-late-move", "xla-untied-weights")


@dataclass(frozen=True)
class Suspect:
    operand: str | None  # its code at the failing line
    finding: Finding
    created: Span | None = None


def suspects(
    error: DeviceError, spots: Sequence[Spot], facts: Facts, *, is_in_optimizer: bool
) -> list[Suspect]:
    """`spots` are the user's frames, outermost first."""
    if error.family in HOST_READS:
        found = list(_host_reads(error, spots[-1], facts))
    elif error.family not in (Family.MIXED, Family.INDEXED, Family.COLLECTIVE):
        found = []
    elif is_in_optimizer:
        files = {spot.file.path for spot in spots}
        restored = all_rules()[_RESTORED_OPTIMIZER].findings(facts)
        found = [Suspect(None, one) for one in restored if one.at.span.file.path in files]
    else:
        found = list(_meetings(error, spots, facts))
    return list({key(suspect.finding): suspect for suspect in reversed(found)}.values())[::-1]


def half_ported(spots: Sequence[Spot], facts: Facts) -> list[Finding]:
    """The XLA findings in the functions that were running, those that change results first."""
    rules = rules_in(Category.XLA)
    running = {(spot.file.path, function_at(spot.file, spot.line)) for spot in spots}
    files = {spot.file.path for spot in spots}
    found = {
        key(finding): finding
        for rule in rules
        for finding in rule.findings(facts)
        for span in [finding.at.span]
        if (span.file.path, function_at(span.file, span.line)) in running
        or (span.file.path in files and rule.name in _ACT_AT_A_DISTANCE)
    }
    return sorted(found.values(), key=lambda one: (one.rule not in _ACT_AT_A_DISTANCE, key(one)))


def function_at(file: SourceFile, line: int) -> int:
    """The first line of the innermost function around a line; 0 at the top level."""
    functions = (node for node in _nodes(file) if isinstance(node, FunctionNode))
    return max((f.lineno for f in functions if f.lineno <= line <= (f.end_lineno or 0)), default=0)


@lru_cache(maxsize=64)
def _nodes(file: SourceFile) -> list[ast.AST]:
    try:
        return list(ast.walk(parse(file)))
    except FileProblem:
        return []


def _is_at(span: Span, spot: Spot) -> bool:
    last = span.file.position(span.end)[0]
    if span.file.path != spot.file.path or not span.line <= spot.line <= last:
        return False
    marked = spot.frame.marked
    return last > span.line or marked not in _operations_on(spot) or span.text == marked


def _operations_on(spot: Spot) -> set[str]:
    """The code of each operation that starts on the line: what Python can have underlined."""
    kinds = ast.Call | ast.BinOp | ast.Compare | ast.Subscript
    nodes = (node for node in _nodes(spot.file) if isinstance(node, kinds))
    return {spot.file.code(node) for node in nodes if node.lineno == spot.line}


def _host_reads(error: DeviceError, spot: Spot, facts: Facts) -> Iterator[Suspect]:
    reads = (
        read
        for read in facts.placement.host_reads
        if _is_at(read.snapshot.file.span(read.call), spot)
    )
    spans = {read.snapshot.file.span(read.node) for read in reads}
    for finding in all_rules()[HOST_READS[error.family]].findings(facts):
        if finding.at.span in spans:
            yield Suspect(finding.at.span.text, finding)


def _meetings(error: DeviceError, spots: Sequence[Spot], facts: Facts) -> Iterator[Suspect]:
    fitting = [one for one in facts.placement.mismatches if _fits(one.meeting, error, spots)]
    known = [one for one in fitting if _is_at(_span(one.meeting), spots[-1])]
    # A module that was never moved fails inside, but the analysis may notice at the call.
    known = known or [
        one
        for one in fitting
        if one.meeting.unmoved and any(_is_at(_span(one.meeting), spot) for spot in spots)
    ]
    rules = rules_in(Category.PLACEMENT)
    findings = [finding for rule in rules for finding in rule.findings(facts)] if known else []
    for mismatch in known:
        for finding in findings:
            if _is_about(finding, mismatch):
                meeting = mismatch.meeting
                node = meeting.stray_node
                call_site = next(iter(mismatch.culprit.beginnings()), mismatch.culprit)
                code = meeting.snapshot.file.code(node) if node else None
                yield Suspect(code, finding, call_site.snapshot.file.span(call_site.node))
                break


def _span(meeting: Meeting) -> Span:
    return meeting.snapshot.file.span(meeting.node)


def _is_about(finding: Finding, mismatch: Mismatch) -> bool:
    met = finding.related.span if finding.related else None
    return finding.at.span == mismatch.span and met == _span(mismatch.meeting)


def _fits(meeting: Meeting, error: DeviceError, spots: Sequence[Spot]) -> bool:
    if meeting.contact is Contact.RESULT:  # nothing fails at a `return`
        return False
    if (meeting.contact is Contact.INDEXED) != (error.family is Family.INDEXED):
        return meeting.contact is Contact.HANDOFF
    if error.on_host and (meeting.unmoved is not None) != (error.on_host is OnHost.WEIGHTS):
        return False
    ran = {spot.frame.function for spot in spots if (spot.frame.function or "").isidentifier()}
    followed = {call.function.name for call in meeting.snapshot.context.stack() if call.function}
    # Either list can be cut short, so only a difference on both sides shows another path.
    return not (ran - followed and followed - ran)
