"""Calls whose callee is unknown. Each may be a call of any function that has its name."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from placefix.interpreter.definitions import Function
from placefix.semantic.modules import Address
from placefix.semantic.signatures import positional_parameters


class NamesakeUse(NamedTuple):
    """Such a call passes a number, or relies on its result being as it is."""

    name: str
    argument: int | str | None = None  # the number's position or keyword; None for the result

    @property
    def address(self) -> Address:
        """Links the file that makes the call to those that define such a function."""
        return Address(Path(), f"{self.name}({self.argument})")


# What an unknown constructor has built is cast, and a new buffer would be cast along with it.
CAST_OF_ANY_MODEL = NamesakeUse("__init__")


def ways_to_pass(function: Function, parameter: str) -> Iterator[NamesakeUse]:
    """By keyword, and by position."""
    yield NamesakeUse(function.name, parameter)
    names = [one.arg for one in positional_parameters(function.node.args)]
    if parameter in names:
        yield NamesakeUse(function.name, names.index(parameter) - function.takes_a_receiver)


def uses_that_matter_to(function: Function) -> Iterator[NamesakeUse]:
    yield NamesakeUse(function.name)
    for parameter in function.summary.annotated_tensors if function.summary else ():
        yield from ways_to_pass(function, parameter)
