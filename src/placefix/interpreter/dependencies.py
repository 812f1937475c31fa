"""Which files rest on which, as far as the runs have shown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from placefix.semantic.search import reachable

Files = dict[Path, set[Path]]


class Dependencies:
    def __init__(self) -> None:
        self.imports: Files = defaultdict(set)  # whose definitions each file has come to hold
        self.lookups: Files = defaultdict(set)  # in which the names that it imports were sought
        self.writes: Files = defaultdict(set)  # whose globals its runs change
        self.sources: Files = defaultdict(set)  # of which its findings need more than signatures
        self._dependents: Files = defaultdict(set)

    def add_source(self, user: Path, source: Path) -> None:
        self.sources[user].add(source)
        self._dependents[source].add(user)

    def affected_by(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and those that host tensors or followed calls tie to them."""
        return set(reachable(paths, self._dependents.__getitem__))

    def held_by(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and those whose trees their runs need."""
        return set(reachable(paths, self.imports.__getitem__))

    def read_by(self, path: Path) -> set[Path]:
        """Every file whose text the runs of this one may rest on."""
        imported = self.held_by([path])
        return imported.union(*(self.lookups[one] for one in imported))
