"""Calls whose callee is unknown. Each may be a call of any function that has its name."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from placefix.interpreter.definitions import Function
from placefix.semantic.signatures import positional_parameters


class NamesakeUse(NamedTuple):
    """Such a call passes a number, or relies on its result being as it is."""

    name: str
    argument: int | str | None = None  # the number's position or keyword; None for the result


# What an unknown constructor has built is cast, and a new buffer would be cast along with it.
CAST_OF_ANY_MODEL = NamesakeUse("__init__")


@dataclass
class ProjectUses:
    """Those of the files whose runs may no longer be at hand, and what has been asked of them."""

    known: Set[NamesakeUse] = frozenset()
    answers: set[tuple[NamesakeUse, bool]] = field(default_factory=set)

    def include(self, use: NamesakeUse) -> bool:
        self.answers.add((use, use in self.known))
        return use in self.known

    def take_answers(self) -> frozenset[tuple[NamesakeUse, bool]]:
        answers, self.answers = self.answers, set()
        return frozenset(answers)


def ways_to_pass(function: Function, parameter: str) -> Iterator[NamesakeUse]:
    """By keyword, and by position."""
    yield NamesakeUse(function.name, parameter)
    names = [one.arg for one in positional_parameters(function.node.args)]
    if parameter in names:
        yield NamesakeUse(function.name, names.index(parameter) - function.takes_a_receiver)
