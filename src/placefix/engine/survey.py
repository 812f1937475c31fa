"""Works through a project unit by unit, so that memory stays bounded and old units can be reused.

Each file is interpreted once, and leaves its links. Most files cite nothing, and are then done.
"""

from __future__ import annotations

import gc
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from placefix.analysis import Analysis
from placefix.engine.garbage import Collector
from placefix.engine.session import Progress, Session, Stage, without_findings
from placefix.engine.units import EVERY_FILE, Unit, clues_in, regrouped, writers_of
from placefix.interpreter.links import Links

SMALL_PROJECT = 300_000  # characters; up to here a project is one unit, since that is quick
MOST_LINES_HELD = 150_000  # their trees take about 250 MB
_SPARE_LINES = 10_000  # for a unit that lacks little, as a release would drop what it has
_RELEASES_IN_A_ROW = 8


@dataclass
class Survey:
    analysis: Analysis
    stages: Sequence[Stage]
    reports: Stage
    unsafe_fixes: bool
    progress: Progress | None = None
    _collector: Collector = field(default_factory=Collector)
    _releases: int = 0

    def complete(self, known: Sequence[Unit], likely_read: Set[Path] = frozenset()) -> list[Unit]:
        """Units with outcomes for all the named files, given some that are still valid."""
        # What these leave in other files' globals must be there for the files that read it.
        writers = writers_of(likely_read, known)
        units = self._surveyed(known, writers)
        new = set(units).difference(known) if any(unit.links.writes for unit in known) else ()
        read = {path for unit in new for path in unit.links.reads}
        if writers_of(read, known) <= writers:
            return units
        self.analysis.release()
        return self.complete(known, read | likely_read)

    def _surveyed(self, known: Sequence[Unit], writers: Set[Path]) -> list[Unit]:
        files = self.analysis.files
        is_small = sum(len(file.text) for file in files.values()) <= SMALL_PROJECT
        pending = files.keys() - {path for unit in known for path in unit.paths}
        if pending and known and is_small:
            return self.complete([])
        units, in_memory = list(known), set()
        for done, path in enumerate(paths := sorted(pending | writers), start=1):
            links = self.analysis.links(path)
            if path in pending:
                if known and links.writes - {path}:
                    return self._start_again()
                units.append(self._unit(path, links, is_small or self.analysis.imports_xla(path)))
            in_memory.add(path)
            if self._is_full():
                # Later files would join the unit of one that many use, and have it run again.
                units = self._settled(units, in_memory - self._worth_keeping())
                self._release()
                in_memory.clear()
            if self.progress:
                self.progress(done, len(paths))
        return self._settled(units, files.keys())

    def _start_again(self) -> list[Unit]:
        self.analysis.release()
        return self.complete([])

    def _unit(self, path: Path, links: Links, takes_in_all: bool) -> Unit:
        if takes_in_all:
            links = replace(links, cites=frozenset({EVERY_FILE}))
        outcome = None if links.cites else without_findings(self.analysis, {path})
        return Unit(frozenset({path}), links, outcome)

    def _settled(self, units: Sequence[Unit], among: Set[Path]) -> list[Unit]:
        """Give an outcome to the units within some files. A fix may cite more, and so merge two."""
        while True:
            clues = self.analysis.clues.known = clues_in(units)
            is_surveyed = len(among) == len(self.analysis.files)
            units = regrouped([unit.given(clues) for unit in units] if is_surveyed else units)
            due = {unit for unit in units if unit.outcome is None and unit.paths <= among}
            if not due:
                return units
            units = [self._run(unit) if unit in due else unit for unit in units]

    def _run(self, unit: Unit) -> Unit:
        analysis = self.analysis
        needed = analysis.lines_to_load(unit.paths)
        if needed and self._is_full(needed - _SPARE_LINES):
            self._release(needed)
        with analysis.confined_to(unit.paths):
            session = Session(analysis, unit.paths, self.unsafe_fixes)
            outcome = session.run(self.stages, self.reports)
            links = unit.links.union(session.links())
        if EVERY_FILE in links.cites:  # the rules for XLA follow imports by themselves
            links = links.union(Links(reads=tuple(analysis.project.paths_read)))
        session.undo()  # the next unit sees the same texts whether this one was cached or not
        if outcome.changes and len(unit.paths) < len(analysis.files):
            self._collector.note_stale(len(outcome.changes) / len(analysis.files))
        return Unit(unit.paths, links, outcome)

    def _is_full(self, lines_needed: int = 0) -> bool:
        held = self.analysis.project.trees_held.values()
        return self._is_large and sum(held) + lines_needed > MOST_LINES_HELD

    @cached_property
    def _is_large(self) -> bool:
        """Otherwise little memory is saved, at the price of analysing most files twice."""
        lines = sum(file.line_count for file in self.analysis.files.values())
        return lines > 2 * MOST_LINES_HELD

    def _worth_keeping(self, lines_needed: int = 0) -> set[Path]:
        return self.analysis.widely_used(MOST_LINES_HELD * 3 // 4 - lines_needed)

    def _release(self, lines_needed: int = 0) -> None:
        # The files that are kept come to point into others, so now and then they go too.
        self._releases += 1
        kept = self._worth_keeping(lines_needed) if self._releases % _RELEASES_IN_A_ROW else set()
        self.analysis.release(kept)
        is_some_kept = bool(self.analysis.project.trees_held)
        gc.collect(0 if is_some_kept else 2)  # what an earlier collection kept is older than 0
