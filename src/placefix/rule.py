"""What a rule is. Those of `check` and `fix` are in `rules/`, those of a port in `migrate/`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from placefix.analysis import Facts
from placefix.model.finding import Finding


class Category(Enum):
    PLACEMENT = auto()  # two devices meet
    XLA = auto()  # code that already runs on XLA is wrong or slow there
    PORT = auto()  # a step of `migrate`


@dataclass(frozen=True)
class Rule:
    name: str
    category: Category
    docstring: str  # a summary line, the reason, and a `diff` block
    check: Callable[[Facts], Iterable[Finding]]

    @property
    def manual(self) -> str:
        return self.docstring.strip()

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]

    def findings(self, facts: Facts) -> Iterator[Finding]:
        for finding in self.check(facts):
            yield replace(finding, rule=self.name)
