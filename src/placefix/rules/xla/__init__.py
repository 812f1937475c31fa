"""The steps of the port to XLA that no other target shares."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from placefix.analysis.facts import Facts
from placefix.analysis.training.devices import files_on_xla, imports_xla_outright
from placefix.analysis.training.syncs import spans_ending_in_sync
from placefix.model.finding import Finding
from placefix.rules.porting import Step
from placefix.rules.xla.spelling import XLA


def on_xla(*steps: Step, in_synced_loops: bool = False) -> Callable[[Facts], Iterator[Finding]]:
    """The `check` of a rule that applies steps of the port to code that already runs on XLA.

    Removing a read is right only `in_synced_loops`: elsewhere the read is what ends the graph.
    """

    def check(facts: Facts) -> Iterator[Finding]:
        is_relevant = any(map(imports_xla_outright, facts.trace.trees.values()))
        files = files_on_xla(facts.program) if is_relevant else set()
        for step in steps if files else ():
            for finding in step.port(facts.program, XLA):
                span = finding.at.span
                is_exempt = in_synced_loops and span not in spans_ending_in_sync(facts.program)
                if span.file in files and not is_exempt:
                    yield finding

    return check
