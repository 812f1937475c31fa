"""Seed the device's random numbers wherever the host's are seeded."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.seeding import host_only_seeds

NAME = "seeds"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in host_only_seeds(program):
        if (statement := program.as_statement(call)) and call.args:
            draft, seed = Draft(program, spelling, call), call.args[0]
            is_repeatable = not any(program.within(seed, ast.Call))
            code = program.code(seed) if is_repeatable else draft.spell("torch.initial_seed()")
            draft.insert("after", statement, draft.spell("torch_xla.manual_seed({})", code))
            yield draft.finding("this does not seed the XLA device", "seed it as well")
