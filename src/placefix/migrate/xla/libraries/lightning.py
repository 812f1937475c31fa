"""Have Lightning's `Trainer` and `Fabric` choose the TPU, with settings that it has there."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, keyword
from placefix.training.program import Program
from placefix.training.replicas import is_device_count
from placefix.training.seeding import draws_unseeded
from placefix.training.trainers import is_one_index, lightning_trainers, may_start_replicas

NAME = "lightning"
CONSEQUENCE = Consequence.CRASH

Advice = tuple[str, str]  # a reason, and what to do

_GPUS = ("gpu", "cuda")
_MIXED = (16, "16", "bf16", "16-mixed", "bf16-mixed")
_PRECISIONS = (32, "32", "32-true", "16-true", "bf16-true", None)
_STRATEGIES = ("auto", "xla", "single_xla", "xla_fsdp")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in lightning_trainers(program):
        if constant(argument(call, None, "accelerator")) == "cpu":
            continue
        draft = Draft(program, spelling, call)
        for option in call.keywords:
            if (setting := _SETTINGS.get(option.arg)) and (left := setting(draft, call, option)):
                yield advice(program, option, *left)
        if draft.changes:
            yield draft.finding("these settings are for GPUs", "use those of a TPU")
        if may_start_replicas(program):
            yield from _on_several_devices(program, call)


def _on_several_devices(program: Program, call: ast.Call) -> Iterator[Finding]:
    if draws_unseeded(program, program.trees):
        reason = "Lightning does not seed XLA, so all runs and replicas draw the same numbers"
        way = "call `torch_xla.manual_seed` in the module's `setup`, or after `fabric.launch`"
        yield advice(program, call, reason, way, Consequence.WRONG)
    if (option := keyword(call, "sync_batchnorm")) and constant(option.value) is not False:
        reason = "on XLA each replica keeps its own batch statistics"
        yield advice(program, option, reason, "use larger batches", Consequence.WRONG)


def _choices(value: ast.expr) -> list[ast.expr]:
    return (
        [*_choices(value.body), *_choices(value.orelse)]
        if isinstance(value, ast.IfExp)
        else [value]
    )


def _accelerator(draft: Draft, call: ast.Call, option: ast.keyword) -> None:
    match option.value:
        case ast.Name() | ast.Attribute() | ast.Subscript() as chosen:
            draft.replace(chosen, draft.spell('"cpu" if {} == "cpu" else "tpu"', chosen))
        case chosen:
            for choice in (choice for choice in _choices(chosen) if constant(choice) in _GPUS):
                draft.replace(choice, draft.spell('"tpu"'))


def _devices(draft: Draft, call: ast.Call, option: ast.keyword) -> Advice | None:
    for choice in _choices(option.value):
        is_all = isinstance(choice, ast.UnaryOp) or constant(choice) == "-1"
        if is_all or is_device_count(draft.program, choice):
            draft.replace(choice, draft.spell('"auto"'))
        elif constant(choice) not in (1, "1", "auto") and not is_one_index(choice):
            reason = "on a TPU, Lightning takes one device or all of them"
            return reason, 'pass 1 or "auto", and mind that the total batch changes with it'
    return None


def _strategy(draft: Draft, call: ast.Call, option: ast.keyword) -> Advice | None:
    names = [
        str(constant(c) or draft.program.called_name(c)).lower() for c in _choices(option.value)
    ]
    if any(name.startswith(("ddp", "dp")) for name in names):
        draft.remove_argument(call, option)
    elif not all(name.startswith(_STRATEGIES) for name in names):
        return "a TPU needs one of XLA's strategies", 'see that this is "auto"'
    return None


def _precision(draft: Draft, call: ast.Call, option: ast.keyword) -> Advice | None:
    """The nearest to mixed precision is float32, which a TPU multiplies in bfloat16."""
    choices = _choices(option.value)
    if any(constant(choice) in _MIXED for choice in choices):
        draft.remove_argument(call, option)
    elif not all(isinstance(one, ast.Constant) and one.value in _PRECISIONS for one in choices):
        return (
            "on a TPU, Lightning refuses mixed and double precision",
            'pass "32-true" or "bf16-true"',
        )
    return None


def _unseen(draft: Draft, call: ast.Call, option: ast.keyword) -> Advice:
    way = 'see that `accelerator` is "tpu", `strategy` is "auto" and `precision` is not mixed'
    return "these settings may be for GPUs", way


_SETTINGS: dict[str | None, Callable[[Draft, ast.Call, ast.keyword], Advice | None]] = {
    "accelerator": _accelerator,
    "devices": _devices,
    "strategy": _strategy,
    "precision": _precision,
    "gpus": _unseen,
    None: _unseen,
}
