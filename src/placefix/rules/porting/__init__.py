"""The steps of a migration that every target shares, and the tools to write one.

A step is a module like a rule, but its `port(program, spelling)` is given the target's spellings.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from placefix.analysis.training.program import Program
from placefix.model.finding import Finding
from placefix.rules import Rule
from placefix.rules.porting.spelling import Spelling


class Step(Protocol):
    __name__: str

    def port(self, program: Program, spelling: Spelling) -> Iterable[Finding]: ...


def bind(spelling: Spelling, *steps: Step) -> tuple[Rule, ...]:
    """Make rules of steps, for one target."""

    def rule(step: Step) -> Rule:
        name = step.__name__.rpartition(".")[2].replace("_", "-")
        manual = (step.__doc__ or "").strip()
        return Rule(name, manual, lambda facts: step.port(facts.program, spelling))

    return tuple(map(rule, steps))
