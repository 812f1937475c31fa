"""Seed the device's random numbers wherever the host's are seeded."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import keyword
from placefix.training.devices import XM, files_with_a_device, runs_before_launch
from placefix.training.program import Program

NAME = "seeds"
CONSEQUENCE = Consequence.WRONG

_SEEDS = ("torch_xla.manual_seed", f"{XM}.set_rng_state")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    seeded = set(map(program.scope_of, program.calls(*_SEEDS)))
    for call in program.calls("torch.manual_seed", "torch.random.manual_seed"):
        statement, scope = program.as_statement(call), program.scope_of(call)
        if not statement or not call.args or scope in seeded:
            continue
        if program.file_of(call) not in files_with_a_device(program):
            continue
        if runs_before_launch(program, call) or _runs_in_a_worker(program, scope):
            continue
        draft, seed = Draft(program, spelling, call), call.args[0]
        is_repeatable = not any(isinstance(node, ast.Call) for node in ast.walk(seed))
        code = program.code(seed) if is_repeatable else draft.spell("torch.initial_seed()")
        draft.insert("after", statement, draft.spell("torch_xla.manual_seed({})", code))
        yield draft.finding("this does not seed the XLA device", "seed it as well")


def _runs_in_a_worker(program: Program, scope: ast.AST) -> bool:
    """A DataLoader's worker process must not touch the device."""
    name = getattr(scope, "name", None)
    options = (keyword(call, "worker_init_fn") for call in program.every(ast.Call))
    starters = {ast.unparse(option.value).rpartition(".")[2] for option in options if option}
    return name in ("__getitem__", "__iter__", "__call__", *starters)
