"""Matches the mismatches of a run with the fixes that do away with them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from placefix.engine.footprint import changes_of, subject
from placefix.interpreter.objects import CallSite
from placefix.interpreter.origins import Origin, history_of
from placefix.model.finding import Finding
from placefix.placement import causes
from placefix.placement.facts import PlacementFacts
from placefix.simulate.protocol import Clash, Mismatch
from placefix.source.file import Span
from placefix.verify.findings import meeting_of, origin_of
from placefix.verify.sources import Sources


def unrepaired(
    observed: Collection[Mismatch],
    fixes: Sequence[Finding],
    facts: PlacementFacts,
    sources: Sources,
) -> list[Mismatch]:
    def is_repaired(mismatch: Mismatch) -> bool:
        origin, meeting = sources.span(origin_of(mismatch)), sources.span(meeting_of(mismatch))
        if mismatch.clash not in (Clash.MIXED, Clash.INDEXED):
            return any(_overlap(finding.at.span, meeting) for finding in fixes)
        there = {origin_of(one) for one in observed if meeting_of(one) == meeting_of(mismatch)}
        return any(_repairs(finding, facts, origin, meeting, len(there) == 1) for finding in fixes)

    return [mismatch for mismatch in observed if not is_repaired(mismatch)]


def _repairs(
    finding: Finding, facts: PlacementFacts, origin: Span, meeting: Span, is_alone: bool
) -> bool:
    """`is_alone`: no other stray meets there, so a fix for that place is a fix for this one."""
    known = [one for one in facts.mismatches if one.span == finding.at.span]
    history = [finding.at.span, *(span for one in known for span in _history(one))]
    meetings = (one.meeting.snapshot.file.span(one.meeting.node) for one in known)
    is_same = any(_overlap(span, origin) for span in history) or (
        is_alone
        and any(
            span.file.path == meeting.file.path and span.end == meeting.end for span in meetings
        )
    )
    if not is_same:
        return False
    met = finding.related.span if finding.related else meeting
    edited = (subject(change) for change in changes_of(finding))
    # An edit at one use does nothing for the others.
    is_at_use = all(span and _overlap(span, met) for span in edited)
    return not is_at_use or _overlap(met, origin) or _overlap(met, meeting)


def _history(known: causes.Mismatch) -> Iterator[Span]:
    """The points that a stray comes from and passes."""
    unmoved = known.meeting.unmoved
    sites = unmoved.model.call_site.chain() if unmoved and unmoved.model.call_site else []
    points: list[Origin | CallSite] = [*history_of(known.meeting.stray.place), *sites]
    for point in points:
        if point.snapshot:
            yield point.snapshot.file.span(point.node)


def _overlap(one: Span, other: Span) -> bool:
    return one.file.path == other.file.path and one.start < other.end and other.start < one.end
