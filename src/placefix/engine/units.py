"""Groups files into units: those whose findings must be worked out together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from placefix.engine.outcome import Outcome, combined
from placefix.interpreter.clues import Clue
from placefix.interpreter.links import Links
from placefix.semantic.modules import Address
from placefix.semantic.search import reachable

EVERY_FILE = Address(Path())  # a unit that cites this takes in all the others


@dataclass(frozen=True, eq=False)
class Unit:
    paths: frozenset[Path]
    links: Links
    outcome: Outcome | None = None  # until the rules have run

    def given(self, clues: Set[Clue]) -> Unit:
        """Without its outcome, if that rests on another answer about what other files do."""
        if all((clue in clues) is answer for clue, answer in self.links.answers):
            return self
        return Unit(self.paths, replace(self.links, answers=frozenset()))


def clues_in(units: Iterable[Unit]) -> set[Clue]:
    return {clue for unit in units for clue in unit.links.clues}


def regrouped(units: Sequence[Unit]) -> list[Unit]:
    """Merge each unit with those that call, or hold host values of, the code that it cites."""
    while len(merged := list(_merged(units))) < len(units):
        units = merged
    return merged


def _merged(units: Sequence[Unit]) -> Iterator[Unit]:
    cited: dict[Address, list[Unit]] = defaultdict(list)
    for unit in units:
        for address in unit.links.cites and unit.links.cites.union(map(Address, unit.paths)):
            cited[address].append(unit)
    neighbours: dict[Unit, list[Unit]] = defaultdict(list)
    for unit in units:
        for address in cited.keys() & {EVERY_FILE, *unit.links.calls, *unit.links.cites}:
            neighbours[unit].append(first := cited[address][0])
            neighbours[first].append(unit)
    seen: set[Unit] = set()
    for unit in (unit for unit in units if unit not in seen):
        seen.update(group := list(reachable([unit], neighbours.__getitem__)))
        paths = frozenset(path for one in group for path in one.paths)
        yield Unit(paths, Links().union(*(one.links for one in group))) if group[1:] else unit


def writers_of(read: Set[Path], units: Sequence[Unit]) -> set[Path]:
    """The files of the units that change globals of these files, or of what such a unit reads."""
    writing = [unit for unit in units if unit.links.writes]

    def writing_to(paths: Collection[Path]) -> list[Unit]:
        return [unit for unit in writing if not unit.links.writes.isdisjoint(paths)]

    found = reachable(writing_to(read), lambda unit: writing_to(unit.links.reads))
    return {path for unit in found for path in unit.paths}


def of_units(units: Iterable[Unit]) -> Outcome:
    in_order = sorted(units, key=lambda unit: min(unit.paths))
    return combined([unit.outcome for unit in in_order if unit.outcome])
