"""Seed the device's random numbers from the host's, whether the program seeds those or not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.seeding import host_only_seeds, unseeded_starts

NAME = "seeds"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    """The program's own seeds come first, since they may leave no run unseeded."""
    yield from [*_beside_host_seeds(program, spelling)] or _in_place_of_none(program, spelling)


def _in_place_of_none(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for statement in unseeded_starts(program):
        draft = Draft(program, spelling, statement)
        code = "torch_xla.manual_seed(torch.initial_seed())  # or XLA draws the same in every run"
        draft.insert("before", statement, draft.spell(code))
        yield draft.finding("XLA's default seed is a constant", "seed it from the host")


def _beside_host_seeds(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in host_only_seeds(program):
        if statement := program.as_statement(call):
            draft, seed = Draft(program, spelling, call), call.args[0] if call.args else call
            is_torchs = program.called(call).startswith("torch.")
            is_repeatable = is_torchs and not any(program.within(seed, ast.Call))
            code = program.code(seed) if is_repeatable else draft.spell("torch.initial_seed()")
            draft.insert("after", statement, draft.spell("torch_xla.manual_seed({})", code))
            yield draft.finding("this does not seed the XLA device", "seed it as well")
