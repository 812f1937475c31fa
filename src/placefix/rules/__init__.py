"""The rules. Each is one module: its name is the rule's, its docstring the manual page, and its
`check(facts)` yields the findings.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from placefix.model.finding import Finding

if TYPE_CHECKING:
    from types import ModuleType

    from placefix.analysis.facts import Facts


@dataclass(frozen=True)
class Rule:
    name: str
    manual: str
    check: Callable[[Facts], Iterable[Finding]]

    @classmethod
    def from_module(cls, module: ModuleType) -> Rule:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        return cls(name, (module.__doc__ or "").strip(), module.check)

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]

    def findings(self, facts: Facts) -> Iterator[Finding]:
        for finding in self.check(facts):
            yield replace(finding, rule=self.name)


@cache
def all_rules() -> dict[str, Rule]:
    """The rules of `check` and `fix`, by name: the modules directly in this package."""
    names = sorted(found.name for found in pkgutil.iter_modules(__path__) if not found.ispkg)
    rules = (Rule.from_module(importlib.import_module(f"{__name__}.{name}")) for name in names)
    return {rule.name: rule for rule in rules}
