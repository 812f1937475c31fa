"""The steps of the port to XLA that no other target shares."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from placefix.analysis import Facts
from placefix.migrate.common.step import Step
from placefix.migrate.xla.spelling import XLA
from placefix.model.finding import Finding
from placefix.source.file import Span
from placefix.training.devices import files_on_xla
from placefix.training.program import Program


def on_xla(
    *steps: Step, where: Callable[[Program, Span], bool] = lambda *_: True
) -> Callable[[Facts], Iterator[Finding]]:
    """The `check` of a rule that applies steps of the port to code that already runs on XLA."""

    def check(facts: Facts) -> Iterator[Finding]:
        for program in facts.xla_programs:
            for step in steps if (files := files_on_xla(program)) else ():
                for finding in step.port(program, XLA):
                    if finding.at.span.file in files and where(program, finding.at.span):
                        yield finding

    return check
