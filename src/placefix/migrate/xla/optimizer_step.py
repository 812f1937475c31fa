"""Step optimizers the XLA way, which first reduces gradients across replicas."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import receiver_of
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program
from placefix.training.steps import clip_before, is_reduced
from placefix.training.trainers import is_stepped_by_library
from placefix.training.work import is_torch_optimizer, optimizer_steps

NAME = "optimizer-step"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, optimizer in optimizer_steps(program).items():
        assert isinstance(call, ast.Call)
        if is_stepped_by_library(program, optimizer):
            continue
        if program.file_of(call) not in files_with_a_device(program):
            reason = "nothing here is put on a device, so this trains on the CPU"
            yield advice(
                program,
                call,
                reason,
                "move the model and its inputs, and port again",
                Consequence.SLOW,
            )
            continue
        draft = Draft(program, spelling, call)
        if receiver_of(call, "step") is not optimizer or call.args or call.keywords:
            continue
        if is_reduced(program, call) or not is_torch_optimizer(program, optimizer):
            continue
        if clip := clip_before(program, call):
            draft.insert("before", clip, draft.spell("xm.reduce_gradients({})", optimizer))
        else:
            draft.keep(call, optimizer, draft.spell("xm.optimizer_step("), ")")
        yield draft.finding("replicas drift apart with a plain step", "reduce the gradients first")
