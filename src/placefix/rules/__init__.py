"""The rules of `check` and `fix`. Each module here defines one `RULE`, and its docstring is the
rule's manual page.
"""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from placefix.rule import Category, Rule


@cache
def all_rules() -> dict[str, Rule]:
    """The rules by name, in alphabetical order."""
    modules = (found.name for found in pkgutil.iter_modules(__path__) if not found.ispkg)
    rules: list[Rule] = [importlib.import_module(f"{__name__}.{name}").RULE for name in modules]
    return {rule.name: rule for rule in sorted(rules, key=lambda rule: rule.name)}


def rules_in(category: Category) -> list[Rule]:
    return [rule for rule in all_rules().values() if rule.category is category]
