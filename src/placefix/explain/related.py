"""The findings of `check` that may lie behind a crash inside a library, nearest first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, auto

from placefix.engine import run
from placefix.explain.errors import DeviceError, Family
from placefix.explain.matching import Spot
from placefix.explain.suspects import HOST_READS, function_at
from placefix.model.finding import Finding
from placefix.model.settings import Settings
from placefix.report.words import count
from placefix.rule import Category
from placefix.rules import rules_in
from placefix.source.file import SourceFile, Span

MOST_SHOWN = 3


class _Distance(IntEnum):
    """What a finding shares with a frame of the traceback."""

    LINE = auto()
    FUNCTION = auto()
    FILE = auto()
    PROJECT = auto()


def related_findings(
    error: DeviceError, spots: Sequence[Spot], files: Iterable[SourceFile], settings: Settings
) -> Iterator[str | Finding]:
    """Sentences and findings, or nothing if no finding can cause this kind of error."""
    rules = _rules_for(error.family)
    checked = run.check(files, settings).findings if rules else ()
    found = [finding for finding in checked if finding.rule in rules]
    found.sort(key=lambda finding: _distance(finding, spots))
    if found:
        listed = count(len(found), "finding")
        yield f"`placefix check` has {listed} that can cause such an error, nearest to it first:"
        yield from found[:MOST_SHOWN]
    if len(found) > MOST_SHOWN:
        yield f"`placefix check` lists the other {len(found) - MOST_SHOWN:,}."


def _rules_for(family: Family) -> set[str]:
    if family in HOST_READS:
        return {HOST_READS[family]}
    if family in (Family.MIXED, Family.INDEXED, Family.COLLECTIVE):
        return {rule.name for rule in rules_in(Category.PLACEMENT)} - {*HOST_READS.values()}
    return set()


def _distance(finding: Finding, spots: Sequence[Spot]) -> _Distance:
    spans = (label.span for label in (finding.at, finding.related) if label)
    distances = (_between(span, spot) for span in spans for spot in spots)
    return min(distances, default=_Distance.PROJECT)


def _between(span: Span, spot: Spot) -> _Distance:
    if span.file.path != spot.file.path:
        return _Distance.PROJECT
    if span.line <= spot.line <= span.file.position(span.end)[0]:
        return _Distance.LINE
    if function_at(spot.file, span.line) == function_at(spot.file, spot.line):
        return _Distance.FUNCTION
    return _Distance.FILE
