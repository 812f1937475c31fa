"""What a run does with code that it cannot see, or cannot tell from other code of that name.

A clue holds no value and no syntax, so it reaches every file of a project. It only withholds edits.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from enum import StrEnum, auto
from itertools import product
from typing import NamedTuple

from placefix.interpreter.definitions import Function
from placefix.semantic.signatures import positional_parameters

ANY_NAME = "*"  # for code that is picked by a computed name
CALLBACK = "<callback>"  # for a function that is called through a variable, and so was handed on


class Deed(StrEnum):
    PASSES_A_NUMBER = auto()  # or a list of them, to an unknown function of that name
    STORES_A_NUMBER = auto()  # or an array, in a model's attribute of that name
    NEEDS_RESULT_ON_HOST = auto()  # of an unknown function of that name, or a layer's ".name"
    MINDS_BUFFERS = auto()  # it casts an unknown model, say, which a new buffer would follow
    REPLACES_A_WEIGHT = auto()  # of a layer of that name, or wraps the layer, as an adapter does
    MOVES_ITS_INPUTS = auto()  # a model's method of that name, for which an unknown one may stand
    MOVES_ATTRIBUTES = auto()  # of an unknown object, by computed names
    SCRIPTS = auto()  # the function or class of that name, with TorchScript
    TRACES = auto()  # likewise, with `torch.fx`


class Clue(NamedTuple):
    deed: Deed
    name: str = ""  # none where it only says that this is done somewhere
    argument: int | str = ""  # a position or a keyword


@dataclass
class ProjectClues:
    """Those of the files whose runs may no longer be at hand, and what has been asked of them."""

    known: Set[Clue] = frozenset()
    answers: set[tuple[Clue, bool]] = field(default_factory=set)

    def include(self, clue: Clue) -> bool:
        self.answers.add((clue, clue in self.known))
        return clue in self.known

    def take_answers(self) -> frozenset[tuple[Clue, bool]]:
        answers, self.answers = self.answers, set()
        return frozenset(answers)


def ways_to_pass_a_number(function: Function, parameter: str) -> Iterator[Clue]:
    """By keyword, and by position."""
    names = [one.arg for one in positional_parameters(function.node.args)]
    positions = [names.index(parameter) - function.takes_a_receiver] if parameter in names else []
    keys: list[int | str] = [parameter, *positions]
    for name, key in product((function.name, ANY_NAME), keys):
        yield Clue(Deed.PASSES_A_NUMBER, name, key)
