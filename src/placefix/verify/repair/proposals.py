"""The ways to repair the mismatches of one run, from the most to the least like a maintainer's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from placefix.analysis import Analysis
from placefix.engine.apply import apply_fixes
from placefix.engine.findings import screen
from placefix.engine.footprint import changes_of, compatible, subject
from placefix.engine.garbage import collector_paused
from placefix.engine.outcome import FileChange, Outcome
from placefix.engine.session import Session
from placefix.engine.settings import chosen
from placefix.model.finding import Finding, Fix, Safety
from placefix.model.settings import Settings
from placefix.placement.facts import PlacementFacts
from placefix.placement.locate import locate
from placefix.placement.observed import Sighting, Witness
from placefix.rule import Category
from placefix.rules import rules_in
from placefix.simulate.protocol import Clash, Mismatch
from placefix.source.file import SourceFile, Span
from placefix.source.read import read_if_possible
from placefix.verify.findings import Distinct, finding_for
from placefix.verify.process import Run
from placefix.verify.repair import uses
from placefix.verify.repair.operands import Site, probe
from placefix.verify.repair.sightings import sighting

MayFix = Callable[[Finding], bool]
Strategy = Callable[[MayFix], Outcome]


class _ObservedAnalysis(Analysis):
    """Sightings describe the text that ran, so they count until the first edit."""

    sightings: tuple[Sighting, ...] = ()

    def update(self, file: SourceFile) -> None:
        self.sightings = ()
        super().update(file)

    def placement(self, paths: Iterable[Path]) -> PlacementFacts:
        witness = Witness(super().placement(paths))
        for one in self.sightings:
            witness.add(one)
        return witness.facts


@dataclass
class Proposer:
    """`run_with` runs the program with some of its files replaced."""

    run: Run
    files: Sequence[SourceFile]
    settings: Settings
    run_with: Callable[[Sequence[SourceFile]], Run]

    @property
    def strategies(self) -> tuple[Strategy, ...]:
        return self._by_rules, self._by_informed_rules, self._at_uses

    @cached_property
    def unapplied(self) -> tuple[Finding, ...]:
        """What `fix` could repair with more leave. The run's own report stands for the rest."""
        found = self._by_rules(lambda finding: False).findings
        return tuple(one for one in found if one.safety is Safety.UNSAFE or one.note)

    def _by_rules(self, may_fix: MayFix, sightings: tuple[Sighting, ...] = ()) -> Outcome:
        analysis = self._analysis()
        analysis.sightings = sightings
        session = Session(analysis, analysis.files, self.settings.unsafe_fixes, may_fix=may_fix)
        with collector_paused():
            return session.run([chosen(rules_in(Category.PLACEMENT), self.settings)])

    def _by_informed_rules(self, may_fix: MayFix) -> Outcome:
        evidence, sources = self.run.record.evidence, self.run.sources
        found = (sighting(one, evidence.get(one), sources) for one in self._open_mismatches)
        called = {
            mismatch.calls[0][:2]
            for mismatch in self._open_mismatches
            if mismatch.clash is Clash.MIXED and len(mismatch.calls) > 1
        }

        def is_wanted(finding: Finding) -> bool:
            """An edit at the meeting waits, since it may belong in a caller that the run knows."""
            edited = {_line(span) for span in map(subject, changes_of(finding)) if span}
            is_at_origin = _line(finding.at.span) in edited
            return may_fix(finding) and (is_at_origin or called.isdisjoint(edited))

        return self._by_rules(is_wanted, tuple(filter(None, found)))

    def _at_uses(self, may_fix: MayFix) -> Outcome:
        best = (next(filter(may_fix, alternatives), None) for alternatives in self._use_repairs)
        trees = {
            file: module.tree
            for file in self.files
            if (module := self._located.project.module(file.path))
        }
        result = apply_fixes(list(compatible(list(filter(None, best)))), trees.__getitem__)
        changes = (FileChange(self._located.files[file.path], file) for file in result.files)
        return Outcome(fixed=tuple(result.applied), changes=tuple(changes))

    @cached_property
    def _open_mismatches(self) -> list[Mismatch]:
        """Another edit would only hide a fault whose proper repair is an unsafe fix."""
        unsafe = [one for one in self.unapplied if one.fix and not self.settings.unsafe_fixes]
        labels = (label for one in unsafe for label in (one.at, one.related) if label)
        lines = {_line(label.span) for label in labels}
        return [
            mismatch
            for mismatch in self.run.record.counts
            if lines.isdisjoint(
                call[:2] for call in (*mismatch.calls[:1], *mismatch.strays[0].calls[:1])
            )
        ]

    @cached_property
    def _use_repairs(self) -> list[list[Finding]]:
        """The alternatives for each mismatch."""
        record, sources = self.run.record, self.run.sources
        traced = self._located.facts().placement.interpretation
        sites: dict[Mismatch, list[Site | None]] = {
            mismatch: [locate(traced, sources.span(call)) for call in mismatch.calls]
            for mismatch in self._open_mismatches
        }
        seen = probe((site for calls in sites.values() for site in calls if site), self.run_with)
        found = []
        for mismatch, calls in sites.items():
            evidence = record.evidence.get(mismatch)
            finding = finding_for(Distinct((mismatch,), record.counts[mismatch]), sources)
            repairs = uses.repairs(mismatch, evidence, calls, seen)
            fixes = (replace(finding, fix=Fix(tuple(changes))) for changes in repairs if changes)
            screened = (one for fix in fixes for one in screen([fix], self._located.files).values())
            found.append([one for one in screened if one.fix])
        return found

    @cached_property
    def _located(self) -> Analysis:
        """No fix updates it, so its nodes stay those of the text that ran."""
        return self._analysis()

    def _analysis(self) -> _ObservedAnalysis:
        return _ObservedAnalysis(self.files, read=read_if_possible, is_traced=True)


def _line(span: Span) -> tuple[str, int]:
    """As a `Position` begins."""
    return str(span.file.path), span.line
