"""The libraries that choose the device and take the steps for a program."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument, constant, is_store, method_of
from placefix.semantic.search import reachable
from placefix.training.program import Program
from placefix.training.variables import definitions, unpacked_from

LIGHTNING = (
    "lightning",
    "lightning.pytorch",
    "lightning.fabric",
    "lightning_fabric",
    "pytorch_lightning",
)
ACCELERATORS = ("accelerate.Accelerator", "accelerate.accelerator.Accelerator")
_PREPARE = ("prepare", "prepare_model", "prepare_optimizer", "prepare_data_loader")
_SET_UP = ("setup", "setup_module", "setup_optimizers", "setup_dataloaders")
_HUGGING_FACE = ("transformers.", "trl.", "sentence_transformers.")
_TRL_SETTINGS = tuple(f"trl.{kind}Config" for kind in ("SFT", "DPO", "GRPO", "PPO", "Reward"))


@remembered
def lightning_trainers(program: Program) -> list[ast.Call]:
    """Each `Trainer(...)` and `Fabric(...)` of Lightning."""
    named = ((call, program.called(call)) for call in program.every(ast.Call))
    return [
        call
        for call, name in named
        if name.partition(".")[0] in LIGHTNING and name.endswith((".Trainer", ".Fabric"))
    ]


def may_start_replicas(program: Program) -> bool:
    """Whether Lightning may start processes, which it cannot once the device is in use."""
    counts = (argument(call, None, "devices") for call in lightning_trainers(program))
    return any(constant(n) not in (1, "1") and not is_one_index(n) for n in counts)


def is_one_index(devices: ast.expr | None) -> bool:
    return isinstance(devices, ast.List) and len(devices.elts) == 1


def hugging_face_trainers(program: Program) -> Iterator[ast.Call]:
    for call in program.every(ast.Call):
        if program.called(call).startswith(_HUGGING_FACE) and program.called(call).endswith(
            "Trainer"
        ):
            yield call


def is_training_arguments(name: str) -> bool:
    return name in _TRL_SETTINGS or (
        name.startswith(_HUGGING_FACE) and name.endswith("TrainingArguments")
    )


@remembered
def preparations(program: Program) -> dict[ast.Call, ast.expr]:
    """Each `accelerator.prepare(...)` and `fabric.setup(...)`, and its receiver."""
    has_fabric = any(program.called_name(call) == "Fabric" for call in lightning_trainers(program))
    methods = (
        *(_PREPARE if program.calls(*ACCELERATORS) else ()),
        *(_SET_UP if has_fabric else ()),
    )
    found = program.method_calls(*methods)
    return {call: manager for call, manager in found if call.args and not program.callees(call)}


def preparation_of(program: Program, node: ast.expr) -> ast.Call | None:
    """The call that may have returned this model, optimizer or loader."""

    def sources(value: ast.expr) -> list[ast.expr]:
        if isinstance(value, ast.Name):
            return definitions(program, value) or unpacked_from(program, value)
        same = program.attributes(value.attr) if isinstance(value, ast.Attribute) else []
        statements = (program.statement_of(other) for other in same if is_store(other))
        return [statement.value for statement in statements if isinstance(statement, ast.Assign)]

    calls = reachable([node], sources) if preparations(program) else ()
    return next((c for c in calls if isinstance(c, ast.Call) and c in preparations(program)), None)


def is_prepared_by_accelerate(program: Program, node: ast.expr) -> bool:
    """On XLA such a loader is an `MpDeviceLoader`."""
    return (call := preparation_of(program, node)) is not None and method_of(call) in _PREPARE


def is_stepped_by_library(program: Program, optimizer: ast.expr) -> bool:
    """Whether its own `step()` already reduces the gradients."""
    cls = program.class_of(optimizer)
    bases = map(program.name_of, cls.bases) if cls else ()
    is_in_module = any(base.endswith(".LightningModule") for base in bases)
    origins = definitions(program, optimizer) or (
        unpacked_from(program, optimizer) if isinstance(optimizer, ast.Name) else []
    )
    return (
        is_in_module
        or "optimizers" in map(method_of, origins)
        or bool(preparation_of(program, optimizer))
    )


@remembered
def library_placements(program: Program) -> list[ast.Call]:
    """The calls at which a library puts a program on the device."""
    return [*preparations(program), *lightning_trainers(program), *hugging_face_trainers(program)]
