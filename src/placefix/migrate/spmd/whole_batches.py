"""Report the training loops whose batches could not be split."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.loops import iteration, own_nodes, step_loops
from placefix.training.program import Program
from placefix.training.replicas import replicated_files
from placefix.training.work import Work

NAME = "whole-batches"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        if loop.is_wrapped or program.file_of(loop.node) in replicated_files(program):
            continue
        nodes = own_nodes(program, iteration(loop.node))
        is_split = any(program.called(node).endswith(".mark_sharding") for node in nodes)
        if loop.work & Work.BACKWARD and not is_split:
            reason = "no batch was found in this loop, so every device does all of its work"
            yield advice(program, loop.node, reason, "split its input with `xs.mark_sharding`")
