"""Hands what a run observed to the rules of `placefix fix`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from placefix.analysis import Analysis
from placefix.engine.findings import screen
from placefix.engine.outcome import Outcome
from placefix.engine.run import collector_paused
from placefix.engine.session import Session
from placefix.engine.settings import chosen
from placefix.model.finding import Finding
from placefix.model.settings import Settings
from placefix.overlays import all_overlays
from placefix.placement.facts import PlacementFacts
from placefix.placement.observed import Kind, Point, Sighting, Witness
from placefix.rule import Category
from placefix.rules import rules_in
from placefix.simulate.log import Record
from placefix.simulate.protocol import Clash, Evidence, Mismatch, Position, Role, Source
from placefix.source.file import SourceFile
from placefix.source.read import read_if_possible
from placefix.verify.coverage import unrepaired
from placefix.verify.sources import Sources, package_of


class _ObservedAnalysis(Analysis):
    """Sightings describe the text that ran, so they count until the first edit."""

    sightings: tuple[Sighting, ...] = ()

    def update(self, file: SourceFile) -> None:
        self.sightings = ()
        super().update(file)

    def placement(self, paths: Iterable[Path]) -> PlacementFacts:
        witness = Witness(super().placement(paths))
        for sighting in self.sightings:
            witness.add(sighting)
        return witness.facts


def positions_in(mismatches: Iterable[Mismatch]) -> Iterator[Position]:
    """The user's lines that had a part."""
    for mismatch in mismatches:
        yield from mismatch.calls
        for stray in mismatch.strays:
            yield from filter(None, (*stray.calls, stray.holder))


def repair(
    record: Record, files: Sequence[SourceFile], sources: Sources, settings: Settings
) -> tuple[Outcome, list[Mismatch]]:
    """Fix the files, and say which of the run's mismatches that leaves. Nothing is written."""
    rules = chosen(rules_in(Category.PLACEMENT), settings)
    with collector_paused():
        analysis = _ObservedAnalysis(files, read=read_if_possible, is_traced=True)

        def with_fixes() -> tuple[PlacementFacts, list[Finding]]:
            facts = analysis.facts()
            found = screen((one for rule in rules for one in rule.findings(facts)), analysis.files)
            return facts.placement, [finding for finding in found.values() if finding.fix]

        # What the analysis can prove by itself, it repairs as `placefix fix` would.
        facts, proven = with_fixes()
        unproven = unrepaired(record.counts, proven, facts, sources)
        sightings = (_sighting(one, record.evidence.get(one), sources) for one in unproven)
        analysis.sightings = tuple(filter(None, sightings))
        facts, _ = with_fixes()
        outcome = Session(analysis, sorted(analysis.files), settings.unsafe_fixes).run([rules])
    first_round = [finding for finding in outcome.fixed if finding.at.span.file in files]
    return outcome, unrepaired(record.counts, first_round, facts, sources)


def _kind(mismatch: Mismatch) -> Kind | None:
    source = mismatch.strays[0].source
    if mismatch.clash is Clash.NUMPY:
        # Any other library may need the same tensor on the device too.
        is_for_host = (
            not mismatch.library
            or package_of(mismatch.library.path) in all_overlays().host_packages
        )
        return Kind.NUMPY if is_for_host else None
    if mismatch.operation == "pack_padded_sequence":
        return None if mismatch.library else Kind.LENGTHS
    if mismatch.clash not in (Clash.MIXED, Clash.INDEXED) or mismatch.library_at_fault:
        return None
    is_cast = any(stray.source is Source.CAST for stray in mismatch.strays)
    if is_cast or source in (Source.CREATED, Source.LOADED):
        return Kind.INDEXED if mismatch.clash is Clash.INDEXED else Kind.TENSOR
    return {Source.BATCH: Kind.BATCH, Source.MODULE: Kind.MODULE}.get(source)


def _sighting(mismatch: Mismatch, evidence: Evidence | None, sources: Sources) -> Sighting | None:
    kind = _kind(mismatch)
    if kind is None or evidence is None or not mismatch.calls:
        return None
    births = [stray.calls[0] for stray in mismatch.strays if stray.calls]
    origins = _points(births, evidence.at_origins, sources)
    is_complete = len(origins) == len(mismatch.strays)
    reasons = [stray.source for stray in mismatch.strays]
    origins = tuple(p for p, s in zip(origins, reasons, strict=False) if s is not Source.DISCARDED)
    if kind is Kind.MODULE and origins and not mismatch.strays[0].library:
        origins = (replace(origins[0], is_stray=True),)
    calls = _points(mismatch.calls, evidence.at_meeting, sources)
    if not calls or not (is_complete or kind in (Kind.NUMPY, Kind.LENGTHS)):
        return None
    return Sighting(
        kind,
        origins,
        calls,
        is_direct=mismatch.library is None,
        operand=evidence.operand,
        is_movable=not evidence.used_on_host and Source.CAST not in reasons,
    )


def _points(
    positions: Sequence[Position], frames: Sequence[Mapping[str, Role]], sources: Sources
) -> tuple[Point, ...]:
    def having(frame: Mapping[str, Role], role: Role) -> tuple[str, ...]:
        return tuple(code for code in frame if frame[code] is role)

    return tuple(
        Point(
            sources.span(position),
            devices=having(frame, Role.DEVICE),
            tensors=having(frame, Role.TENSOR),
            strays=having(frame, Role.STRAY),
            lists_of_strays=having(frame, Role.STRAYS),
        )
        for position, frame in zip(positions, frames, strict=False)
    )
