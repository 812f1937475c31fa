"""Give Accelerate a precision that XLA has, and mind the loader that it makes there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import reaching
from placefix.semantic.nodes import argument, constant
from placefix.training.batches import is_loader, is_prepared_loader, may_run_code
from placefix.training.program import Program
from placefix.training.trainers import ACCELERATORS, preparations

NAME = "accelerate"
CONSEQUENCE = Consequence.CRASH

_OF_THE_LOADER = ("dataset", "sampler", "batch_size")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    if not (accelerators := program.calls(*ACCELERATORS)):
        return
    for call in accelerators:
        if precision := argument(call, None, "mixed_precision"):
            yield from _without_float16(Draft(program, spelling, precision), precision)
    for node in program.attributes(*_OF_THE_LOADER):
        if is_prepared_loader(program, node.value):
            draft = Draft(program, spelling, node)
            if isinstance(node.value, ast.Name) and len(reaching(program, node.value)) == 1:
                draft.append(node.value, ".dataloader")
            else:  # it may not be prepared yet
                inner = draft.spell('getattr({0}, "dataloader", {0})', node.value)
                draft.replace(node.value, inner)
            yield draft.finding(
                f"on XLA a prepared loader has no `{node.attr}`", "ask the inner one"
            )
    if loaders := [
        one for call in preparations(program) for one in call.args if is_loader(program, one)
    ]:
        yield from _prefetching(program, accelerators, loaders)


def _without_float16(draft: Draft, precision: ast.expr) -> Iterator[Finding]:
    if constant(precision) == "fp16":
        draft.replace(precision, draft.spell('"bf16"'))
    elif isinstance(precision, ast.Name | ast.Attribute | ast.Subscript):
        draft.replace(precision, draft.spell('"bf16" if {0} == "fp16" else {0}', precision))
    elif isinstance(precision, ast.IfExp):
        for choice in (precision.body, precision.orelse):
            if constant(choice) == "fp16":
                draft.replace(choice, draft.spell('"bf16"'))
    if draft.changes:
        yield draft.finding("Accelerate refuses float16 on a TPU", "use bfloat16")


def _prefetching(
    program: Program, accelerators: list[ast.Call], loaders: list[ast.expr]
) -> Iterator[Finding]:
    """On XLA a prepared loader is an `MpDeviceLoader`, which fetches in a thread."""
    for loader in (loader for loader in loaders if may_run_code(program, loader)):
        reason = "Accelerate fetches in a thread: if the dataset raises, the epoch just ends"
        way = "count the batches against `len(loader)`; seeded draws need `num_workers` to repeat"
        yield advice(program, loader, reason, way, Consequence.WRONG)
    for call in accelerators:
        steps = argument(call, None, "gradient_accumulation_steps")
        if steps and constant(steps) != 1:
            reason = (
                "on XLA, `accumulate` takes no step for the batches left at the end of an epoch"
            )
            way = "make the number of batches a multiple of this"
            yield advice(program, steps, reason, way, Consequence.WRONG)
    for call, _ in program.method_calls("save_state"):
        if not program.callees(call):
            reason = "`save_state` of Accelerate 1.16 raises on the loaders that it makes for XLA"
            yield advice(program, call, reason, "save each `state_dict()` with `accelerator.save`")
