"""Give transformers the settings that work on XLA, and report those that have none."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TypeGuard

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, keyword, method_of
from placefix.training.devices import files_with_a_device, is_device
from placefix.training.program import Program
from placefix.training.tensors import is_module
from placefix.training.ties import library_inside
from placefix.training.trainers import is_training_arguments

NAME = "transformers"
CONSEQUENCE = Consequence.CRASH

_CUDA_ONLY = ("tf32", "torch_compile", "torch_compile_backend", "torch_compile_mode")
_QUANTIZING = ("load_in_4bit", "load_in_8bit", "quantization_config")
_CHECKPOINTING = (
    "the gradient checkpointing of transformers raises on XLA",
    "switch it off, and use smaller batches if memory runs out",
)


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.every(ast.Call):
        name, draft = program.called(call), Draft(program, spelling, call)
        if is_training_arguments(name):
            yield from _training_arguments(draft, call)
        elif name.endswith(".from_pretrained"):
            yield from _loading(draft, call)
        elif name == "transformers.pipeline" and _is_gpu_index(
            index := argument(call, None, "device")
        ):
            draft.replace(index, draft.device())
            yield draft.finding("a bare index names a CUDA device", "name the device")
        elif name == "transformers.HfArgumentParser" and any(
            is_training_arguments(program.name_of(node)) for node in program.within(call)
        ):
            reason = "the default optimizer of `TrainingArguments` is fused, which raises on XLA"
            yield advice(
                program, call, reason, "run with `--optim adamw_torch`, and `--bf16` for `--fp16`"
            )
        elif method_of(call) == "gradient_checkpointing_enable" and not program.callees(call):
            yield advice(program, call, *_CHECKPOINTING)
    for call, model in program.method_calls("generate"):
        if not program.callees(call) and library_inside(program, model) in ("transformers", "peft"):
            reason = "`generate` makes new shapes for each token, and XLA compiles for each"
            yield advice(program, call, reason, "generate with a copy on the CPU", Consequence.SLOW)


def _is_gpu_index(device: ast.expr | None) -> TypeGuard[ast.Constant]:
    return type(constant(device)) is int  # -1, the CPU, is no constant


def _is_off(value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) and not value.value


def _training_arguments(draft: Draft, call: ast.Call) -> Iterator[Finding]:
    program = draft.program
    given = {option.arg: option for option in call.keywords if not _is_off(option.value)}
    if "use_cpu" in given and constant(given["use_cpu"].value) is True:
        return
    for name in _CUDA_ONLY:
        if name in given:
            draft.remove_argument(call, given[name])
    for suffix in ("", "_full_eval"):
        if half := given.get(f"fp16{suffix}"):
            draft.remove_argument(call, half)
            if not (brain := keyword(call, f"bf16{suffix}")):
                draft.add_keyword(call, f"bf16{suffix}", program.code(half.value))
            elif constant(brain.value) is not True:
                either = ast.unparse(ast.BoolOp(ast.Or(), [brain.value, half.value]))
                draft.replace(
                    brain.value, program.code(half.value) if _is_off(brain.value) else either
                )
    optimizer = argument(call, None, "optim")
    if not optimizer and None not in given:
        draft.add_keyword(call, "optim", draft.spell('"adamw_torch"'))
    elif optimizer and constant(optimizer) in ("adamw_torch_fused", "adamw_apex_fused"):
        draft.replace(optimizer, draft.spell('"adamw_torch"'))
    elif constant(optimizer) not in (
        "adamw_torch",
        "adamw_torch_xla",
        "adafactor",
        "sgd",
        "adagrad",
        "rmsprop",
    ):
        reason = "fused, paged and 8-bit optimizers raise on XLA, and the default one is fused"
        yield advice(program, optimizer or call, reason, 'see that `optim` is "adamw_torch"')
    if "gradient_checkpointing" in given:
        yield advice(program, given["gradient_checkpointing"], *_CHECKPOINTING)
    if "deepspeed" in given:
        yield advice(program, given["deepspeed"], "DeepSpeed needs CUDA", "use `fsdp` with XLA")
    if draft.changes:
        yield draft.finding("these settings, or their defaults, need CUDA", "use those of XLA")


def _loading(draft: Draft, call: ast.Call) -> Iterator[Finding]:
    program, where = draft.program, keyword(call, "device_map")
    for option in call.keywords:
        if option.arg in _QUANTIZING and not _is_off(option.value):
            yield advice(program, option, "quantized layers need CUDA", "load in bfloat16")
        elif option.arg == "attn_implementation" and str(constant(option.value)).startswith(
            "flash"
        ):
            draft.replace(option.value, draft.spell('"sdpa"'))
    if where and not _is_off(where.value) and constant(where.value) not in ("cpu", "meta"):
        is_named = isinstance(where.value, ast.Name | ast.Attribute) and is_device(
            program, where.value
        )
        draft.remove_argument(call, where)
        draft.append(call, f".to({program.code(where.value) if is_named else draft.device()})")
    is_own = program.called(call).startswith("transformers.") and is_module(program, call)
    if (
        is_own
        and not keyword(call, "use_kernels")
        and program.file_of(call) in files_with_a_device(program)
    ):
        draft.add_keyword(call, "use_kernels", "False")  # with them, `train()` raises on XLA
    if draft.changes:
        yield draft.finding("`from_pretrained` cannot load for XLA like this", "load, then move")
