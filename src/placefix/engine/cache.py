"""Keeps a project's units from one run to the next, and drops those that an edit has outdated."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import starmap
from os.path import commonpath
from pathlib import Path
from typing import Any

from placefix.engine import stored
from placefix.engine.store import Store
from placefix.engine.units import Unit
from placefix.interpreter.clues import Clue
from placefix.interpreter.links import Links
from placefix.semantic.modules import Address
from placefix.semantic.project import Project
from placefix.source.file import SourceFile


class Cache:
    """One entry for each folder and `question`: the command, with all that it was asked."""

    def __init__(self, store: Store, project: Project, question: object) -> None:
        self._store, self._project = store, project
        # Messages name files from the working directory.
        self._key = repr((_version(), str(Path.cwd()), commonpath(project.files), question))
        self._outcomes: dict[Unit, str] = {}  # of the loaded units, as they were stored
        self.read_by_outdated: set[Path] = set()  # which their next runs will likely read again

    def load(self) -> list[Unit]:
        with suppress(Exception):  # not what `save` wrote
            return self._valid_units(json.loads(self._store.get(self._key) or "{}"))
        return []

    def save(self, units: Sequence[Unit]) -> None:
        if self._outcomes.keys() == set(units):
            return
        read = sorted({path for unit in units for path in unit.links.reads})
        numbers = _Numbers((path, number) for number, path in enumerate(read))
        rows = [_row(unit, numbers) | {"outcome": self._outcome_of(unit)} for unit in units]
        layout = self._project.layout
        entry = {
            "probes": {str(path): found for path, found in layout.probes.items()},
            "namesakes": {name: str(path) for name, path in layout.namesakes_sought.items()},
            "listings": {str(folder): names for folder, names in layout.listings.items()},
            "paths": list(map(str, numbers)),
            "digests": list(map(self._digest, read)),
            "units": rows,
        }
        self._store.put(self._key, json.dumps(entry))

    def _outcome_of(self, unit: Unit) -> str:
        assert unit.outcome
        return self._outcomes.get(unit) or stored.dumps(unit.outcome)

    def _valid_units(self, entry: dict[str, Any]) -> list[Unit]:
        project, paths = self._project, list(map(Path, entry["paths"]))
        if not self._has_same_layout(entry):
            return []
        digests = zip(paths, entry["digests"], strict=False)
        changed = {path for path, digest in digests if self._digest(path) != digest}
        units = {_unit(row, paths): row["outcome"] for row in entry["units"]}
        unseen = project.files.keys() - {path for unit in units for path in unit.paths}
        texts = [project.files[path].text for path in unseen | (changed & project.files.keys())]

        def is_outdated(unit: Unit) -> bool:
            is_mentioned = any(word in text for word in unit.links.words for text in texts)
            return is_mentioned or not changed.isdisjoint(unit.links.reads)

        while outdated := list(filter(is_outdated, units)):
            for unit in outdated:
                changed |= unit.links.writes
                self.read_by_outdated.update(unit.links.reads)
                del units[unit]
        self._outcomes = {
            Unit(unit.paths, unit.links, stored.loads(text, self._original)): text
            for unit, text in units.items()
        }
        return list(self._outcomes)

    def _has_same_layout(self, entry: dict[str, Any]) -> bool:
        """Otherwise an import may lead elsewhere now."""
        layout = self._project.layout
        return (
            all(layout.presence(Path(path)) == was for path, was in entry["probes"].items())
            and all(str(layout.namesake(name)) == was for name, was in entry["namesakes"].items())
            and all(layout.modules_in(Path(path)) == was for path, was in entry["listings"].items())
        )

    def _digest(self, path: Path) -> str:
        file = self._project.file(path)
        return f"{path in self._project.files} {file and file.digest}"

    def _original(self, path: Path) -> SourceFile:
        if file := self._project.file(path):
            return file
        raise LookupError(path)


class _Numbers(dict[Path, int]):
    def __missing__(self, path: Path) -> int:
        return self.setdefault(path, len(self))


def _row(unit: Unit, numbers: _Numbers) -> dict[str, object]:
    def addresses(some: Iterable[Address]) -> list[tuple[int, str]]:
        return [(numbers[path], function) for path, function in some]

    return {
        "paths": [numbers[path] for path in unit.paths],
        "reads": [numbers[path] for path in unit.links.reads],
        "writes": [numbers[path] for path in unit.links.writes],
        "words": list(unit.links.words),
        "calls": addresses(unit.links.calls),
        "cites": addresses(unit.links.cites),
        "clues": list(unit.links.clues),
        "answers": list(unit.links.answers),
    }


def _unit(row: dict[str, Any], paths: list[Path]) -> Unit:
    def files(name: str) -> frozenset[Path]:
        return frozenset(map(paths.__getitem__, row[name]))

    def addresses(name: str) -> frozenset[Address]:
        return frozenset(Address(paths[number], function) for number, function in row[name])

    reads, words = tuple(map(paths.__getitem__, row["reads"])), frozenset(row["words"])
    clues = frozenset(starmap(Clue, row["clues"]))
    answers = frozenset((Clue(*clue), answer) for clue, answer in row["answers"])
    calls, cites = addresses("calls"), addresses("cites")
    links = Links(reads, files("writes"), words, calls, cites, clues, answers)
    return Unit(files("paths"), links)


def _version() -> object:
    """Tells apart any two states of placefix's own code, released or not, and of Python."""
    stamps = (path.stat() for path in Path(__file__).parent.parent.rglob("*.py"))
    return sys.version, sorted((stamp.st_mtime_ns, stamp.st_size) for stamp in stamps)
