"""What ties one file's runs to other files. It is plain data, and so outlasts the trees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from placefix.interpreter.clues import Clue
from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.dependencies import Dependencies
from placefix.interpreter.observations import Clash, HostRead, LateMove, Meeting, Observations
from placefix.interpreter.origins import origins_of
from placefix.semantic.modules import Address
from placefix.semantic.search import reachable

Matters = Callable[[Meeting], bool]  # whether it can lead to a finding


@dataclass(frozen=True)
class Links:
    """In `calls` and `cites`, the address of a file's top level stands for the file as a whole."""

    reads: tuple[Path, ...] = ()  # often hundreds for each file, which as sets take six times more
    writes: frozenset[Path] = frozenset()  # the files whose globals the runs change
    words: frozenset[str] = frozenset()  # that all the named files were searched for
    calls: frozenset[Address] = frozenset()
    cites: frozenset[Address] = frozenset()  # the code that has a part in a possible finding
    clues: frozenset[Clue] = frozenset()
    answers: frozenset[tuple[Clue, bool]] = frozenset()  # whether any file gave this clue

    def union(self, *others: Links) -> Links:
        parts = ((getattr(one, kind.name) for one in (self, *others)) for kind in fields(self))
        reads, *rest = (frozenset[Any]().union(*part) for part in parts)
        return Links(tuple(reads), *rest)


def links_of(path: Path, seen: Observations, dependencies: Dependencies, matters: Matters) -> Links:
    callees = {callee for _, callee in seen.entered | seen.summarised}
    foreign = [callee for callee in callees if callee.module.path != path]
    # Whether anything calls into a script decides if its functions count as used.
    scripts = {callee.module.path for callee in foreign if callee.module.role.is_program}
    files = {path, *scripts, *dependencies.sources[path]}
    contexts = {context for one in _snapshots(seen, matters) for context in one.context.stack()}
    return Links(
        reads=tuple(dependencies.read_by(path)),
        writes=frozenset(dependencies.writes[path]),
        calls=frozenset({*map(Address, files), *(callee.address for callee in foreign)}),
        clues=frozenset(seen.clues),
        cites=frozenset(
            {Address(context.module.path) for context in contexts}
            | {context.function.address for context in contexts if context.function}
        ),
    )


def _snapshots(seen: Observations, matters: Matters) -> Iterator[Snapshot]:
    """Of each event, and of the points that its host values pass."""
    meetings = list(filter(matters, seen.meetings))
    events: list[Meeting | HostRead | LateMove | Clash] = [
        *meetings,
        *seen.host_reads,
        *seen.late_moves,
        *seen.clashes,
    ]
    strays = (origin for meeting in meetings for origin in origins_of(meeting.stray.place))
    origins = reachable(strays, lambda origin: (*origin.sources, *origin.partners))
    return (one.snapshot for one in (*events, *origins))
