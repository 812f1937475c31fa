"""What the runs of some files saw, without what real calls have made obsolete."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from placefix.interpreter.contexts import Run
from placefix.interpreter.definitions import Function, Namespace
from placefix.interpreter.observations import Clash, HostRead, LateMove, Meeting, Observations
from placefix.interpreter.origins import origins_of
from placefix.interpreter.places import is_chosen
from placefix.interpreter.trace import Trace, joined
from placefix.semantic.search import reachable

Event = TypeVar("Event", Meeting, HostRead, LateMove, Clash)


@dataclass(frozen=True)
class Interpretation:
    wanted: dict[Namespace, Observations]  # of the files that were asked for
    everything: dict[Namespace, Observations]
    set_a_default_device: set[Namespace]  # on which their functions' factories then build

    @cached_property
    def has_known_callers(self) -> set[Function]:
        """The functions for which real calls say more than "the arguments could be anywhere"."""
        known = {
            function
            for module, seen in self.everything.items()
            for entry, function in seen.followed
            if entry in seen.use_a_device or not _is_only_a_demo(module, function)
        }
        known &= self._reached_from_outside(known)
        vague_calls: dict[Function | None, list[Function]] = defaultdict(list)
        for seen in self.everything.values():
            for caller, callee in seen.summarised:
                if callee in known:
                    vague_calls[caller].append(callee)
        queue = [caller for caller in vague_calls if caller not in known]
        for caller in queue:
            reopened = known.intersection(vague_calls.get(caller, ()))
            known -= reopened
            queue += reopened
        return known

    @property
    def meetings(self) -> list[Meeting]:
        every = [one for seen in self.wanted.values() for one in seen.meetings]
        switched_off = (
            one
            for one in every
            if (is_chosen(one.place) or _is_open_to_others(one)) and self._is_switched_off(one)
            if one.snapshot.run.module not in self.set_a_default_device
        )
        meetings = dict.fromkeys([*self._current(every), *switched_off])
        return [
            one
            for one in meetings
            if is_chosen(one.place) or not self._is_uncalled(one.snapshot.run)
        ]

    @property
    def clashes(self) -> list[Clash]:
        return self._current(one for seen in self.wanted.values() for one in seen.clashes)

    @property
    def host_reads(self) -> list[HostRead]:
        return self._current(one for seen in self.wanted.values() for one in seen.host_reads)

    @property
    def late_moves(self) -> list[LateMove]:
        return self._current(one for seen in self.wanted.values() for one in seen.late_moves)

    @cached_property
    def trace(self) -> Trace:
        traces = [pair for seen in self.wanted.values() for pair in seen.traces.items()]
        whole = joined([trace for entry, trace in traces if entry not in self.has_known_callers])
        for entry, trace in traces:
            if entry in self.has_known_callers:
                whole.fill_in(trace)
        return whole

    def without(self, paths: Container[Path]) -> Interpretation:
        """Without what the runs of these files saw."""
        kept = {
            module: seen for module, seen in self.everything.items() if module.path not in paths
        }
        return replace(self, everything=kept)

    def alone(self) -> Interpretation:
        """Without the calls that other files make."""
        return replace(self, everything=self.wanted)

    def _reached_from_outside(self, called: set[Function]) -> set[Function | None]:
        """Functions that only call themselves, or each other, have no real call."""
        callees: dict[Function | None, list[Function]] = defaultdict(list)
        for seen in self.everything.values():
            for entry, callee in seen.followed | seen.summarised:
                callees[entry].append(callee)
        return set(reachable(callees.keys() - called, callees.__getitem__))

    def _is_uncalled(self, run: Run) -> bool:
        """Whether it starts at a function of a script that nothing in sight calls."""
        function = run.entry
        if function is None or function.owner or not run.module.role.is_program:
            return False
        if function in self._called or run.module in self._used:
            return False
        top_level = (
            one for one in self.everything[run.module].origins if not one.snapshot.run.entry
        )
        return any(origin.usage.is_moved for origin in top_level)

    def _is_switched_off(self, meeting: Meeting) -> bool:
        """Whether it happens, or its stray is made, in a branch that no real call takes."""
        made = (origin.snapshot for origin in origins_of(meeting.stray.place))
        points = (meeting.snapshot, *made)
        return any(not self._switched_off.isdisjoint(point.branch) for point in points)

    @cached_property
    def _switched_off(self) -> set[int]:
        """The branches that no real call takes, only because of a setting that is a literal."""
        decided = [pair for seen in self.everything.values() for pair in seen.taken.items()]
        return {one for one, _ in decided} - {one for one, is_taken in decided if is_taken}

    @cached_property
    def _called(self) -> set[Function]:
        calls = (seen.followed | seen.summarised for seen in self.everything.values())
        return {callee for pairs in calls for _, callee in pairs}

    @cached_property
    def _used(self) -> set[Namespace]:
        """The files whose functions other files call."""
        return {
            callee.module
            for module, seen in self.everything.items()
            for _, callee in seen.followed | seen.summarised
            if callee.module is not module
        }

    def _current(self, events: Iterable[Event]) -> list[Event]:
        known, unsure = self.has_known_callers, self.set_a_default_device
        runs = ((event, event.snapshot.run) for event in events)
        return [e for e, r in runs if not r.entry or not (r.entry in known or r.module in unsure)]


def _is_open_to_others(meeting: Meeting) -> bool:
    """Whether it fails within a package's public function, which others may call as they like."""
    run = meeting.snapshot.run
    is_public = run.entry is not None and run.entry.is_public and run.module.role.is_in_package
    return is_public and run.has_unseen_callers and meeting.contact.is_proven


def _is_only_a_demo(caller: Namespace, function: Function) -> bool:
    """A run on the CPU says nothing about the other users of a model from another file."""
    is_of_model = function.owner is not None and function.owner.kind.is_model
    is_shared = function.module is not caller or caller.role.is_in_package
    return caller.role.is_program and is_shared and (is_of_model or caller.role.is_in_package)
