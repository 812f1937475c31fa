"""What a step of a port is, and how steps make up a target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from placefix.analysis import Facts
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.rule import Category, Rule
from placefix.semantic.caching import remembered
from placefix.training.cpu_scripts import portable_files
from placefix.training.program import Program
from placefix.training.programs import Selection, all_files


class Step(Protocol):
    """A module, whose docstring is the step's manual page."""

    NAME: str  # for `--select`, `--ignore` and `# placefix: ignore[...]`; unique within a target
    CONSEQUENCE: Consequence  # of a finding that is left, unless its advice names another

    def port(self, program: Program, spelling: Spelling) -> Iterable[Finding]: ...


@dataclass(frozen=True)
class Target:
    name: str
    stages: Sequence[Sequence[Rule]]  # each runs until it has nothing more to change
    reports: Sequence[Rule]  # what they find in the ported code is left to do by hand
    notes: Sequence[str] = ()  # what holds for every port
    # For scripts that were written for the CPU alone: before the placement rules, and after them.
    opening: Sequence[Sequence[Rule]] = ()
    closing: Sequence[Sequence[Rule]] = ()
    joint: Sequence[Rule] = ()  # the steps that need the syntax of all the edited files at once
    select: Selection = all_files  # the files that its steps can apply to, or need to see
    multi_device: Target | None = None  # what `--multi-device` chooses instead

    @property
    def rules(self) -> dict[str, Rule]:
        stages = (*self.opening, *self.closing, *self.stages, self.reports)
        return {rule.name: rule for stage in stages for rule in stage}


def bind(spelling: Spelling, *steps: Step) -> tuple[Rule, ...]:
    """Make rules of steps, for one target."""
    return tuple(_rule(step, spelling) for step in steps)


def cpu_only_paths(programs: Iterable[Program]) -> set[Path]:
    return {file.path for program in programs for file in portable_files(program)}


def confined(stage: Sequence[Rule], paths: set[Path]) -> list[Rule]:
    """The same rules, with only their findings in these files."""

    def confine(rule: Rule) -> Rule:
        def check(facts: Facts) -> Iterator[Finding]:
            return (one for one in rule.check(facts) if one.at.span.file.path in paths)

        return replace(rule, check=check)

    return [confine(rule) for rule in stage]


def _rule(step: Step, spelling: Spelling) -> Rule:
    @remembered
    def findings(program: Program) -> list[Finding]:
        found = step.port(program, spelling)
        return [replace(one, consequence=one.consequence or step.CONSEQUENCE) for one in found]

    def check(facts: Facts) -> Iterator[Finding]:
        for program in facts.programs:
            yield from findings(program)

    return Rule(step.NAME, Category.PORT, step.__doc__ or "", check)
