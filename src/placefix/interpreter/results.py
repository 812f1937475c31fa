"""What the runs of some files saw, without what real calls have made obsolete."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from placefix.interpreter.definitions import Function, Namespace
from placefix.interpreter.observations import HostRead, LateMove, Meeting, Observations
from placefix.interpreter.trace import Trace

Event = TypeVar("Event", Meeting, HostRead, LateMove)


@dataclass(frozen=True)
class Interpretation:
    wanted: dict[Namespace, Observations]  # of the files that were asked for
    everything: dict[Namespace, Observations]
    set_a_default_device: set[Namespace]  # on which their functions' factories then build

    @cached_property
    def has_known_callers(self) -> set[Function]:
        """The functions for which real calls say more than "the arguments could be anywhere"."""
        known = {function for seen in self.everything.values() for function in seen.followed}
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
        return self._current(one for seen in self.wanted.values() for one in seen.meetings)

    @property
    def host_reads(self) -> list[HostRead]:
        return self._current(one for seen in self.wanted.values() for one in seen.host_reads)

    @property
    def late_moves(self) -> list[LateMove]:
        return self._current(one for seen in self.wanted.values() for one in seen.late_moves)

    @cached_property
    def trace(self) -> Trace:
        traces = [pair for seen in self.wanted.values() for pair in seen.traces.items()]
        whole = Trace()
        for entry, trace in traces:
            if entry not in self.has_known_callers:
                whole.absorb(trace)
        for entry, trace in traces:
            if entry in self.has_known_callers:
                whole.fill_in(trace)
        return whole

    def alone(self) -> Interpretation:
        """Without the calls that other files make."""
        return replace(self, everything=self.wanted)

    def _current(self, events: Iterable[Event]) -> list[Event]:
        known, unsure = self.has_known_callers, self.set_a_default_device
        runs = ((event, event.snapshot.run) for event in events)
        return [e for e, r in runs if not r.entry or not (r.entry in known or r.module in unsure)]
