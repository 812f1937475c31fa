"""Split each batch along its first axis across the devices."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import keyword
from placefix.training.loops import (
    WRAPPER,
    StepLoop,
    iteration,
    loaders_of,
    own_nodes,
    step_loops,
)
from placefix.training.program import Program
from placefix.training.replicas import is_sharded, replicated_files
from placefix.training.tensors import is_forward, is_loss
from placefix.training.variables import definitions
from placefix.training.work import Work

NAME = "shard-batches"
CONSEQUENCE = Consequence.SLOW

_MESSAGE = "every device gets the whole batch"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    apart = replicated_files(program)
    for call in program.calls(WRAPPER):
        if program.file_of(call) not in apart and not keyword(call, "input_sharding"):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "input_sharding", draft.spell("FirstAxis()"))
            yield draft.finding(_MESSAGE, "have the loader split it")
    for loop in step_loops(program):
        has_batches = loop.work & Work.TRAINING or loaders_of(program, loop.node)
        if loop.is_wrapped or not has_batches or program.file_of(loop.node) in apart:
            continue
        for batch in _inputs(program, loop):
            draft = Draft(program, spelling, batch)
            draft.wrap(batch, draft.spell("sharded("), ")")
            yield draft.finding(_MESSAGE, "split it where it enters the model")


def _inputs(program: Program, loop: StepLoop) -> Iterator[ast.expr]:
    """The first argument of each model. XLA works out how to split the rest from it."""
    for call in own_nodes(program, iteration(loop.node)):
        if isinstance(call, ast.Call) and is_forward(program, call) and not is_loss(program, call):
            for given in (*call.args, *(option.value for option in call.keywords))[:1]:
                batch = given.value if isinstance(given, ast.Starred) else given
                sources = [batch] if is_forward(program, batch) else definitions(program, batch)
                is_output = any(is_forward(program, source) for source in sources or ())
                if not is_output and not is_sharded(program, batch):
                    yield batch
