"""The steps of a migration that every target shares, and the tools to write one.

A step is a module like a rule, but its `port(program, spelling)` is given the target's spellings.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from placefix.interpreter.facts import Facts
from placefix.migrate.common.spelling import Spelling
from placefix.model.finding import Finding
from placefix.rule import Category, Rule
from placefix.training.groups import groups, program_of
from placefix.training.program import Program, remembered


class Step(Protocol):
    __name__: str

    def port(self, program: Program, spelling: Spelling) -> Iterable[Finding]: ...


def bind(spelling: Spelling, *steps: Step) -> tuple[Rule, ...]:
    """Make rules of steps, for one target."""

    def rule(step: Step) -> Rule:
        name = step.__name__.rpartition(".")[2].replace("_", "-")
        manual = (step.__doc__ or "").strip()

        @remembered
        def findings(program: Program) -> list[Finding]:
            return list(step.port(program, spelling))

        def check(facts: Facts) -> Iterator[Finding]:
            for group in groups(facts):
                yield from findings(program_of(facts, group))

        return Rule(name, Category.PORT, manual, check)

    return tuple(map(rule, steps))
