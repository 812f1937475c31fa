"""Scripts that run one process for each device."""

from __future__ import annotations

import ast

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument, attribute_name, constant, method_of
from placefix.semantic.signatures import positional_parameters
from placefix.source.file import SourceFile
from placefix.training.cuda_code import library_calls
from placefix.training.devices import XM
from placefix.training.launches import START, workers
from placefix.training.loops import inside_models
from placefix.training.options import options
from placefix.training.program import Program
from placefix.training.scripts import LAUNCHERS, scripts_with, worker_of
from placefix.training.sources import inputs_of
from placefix.training.work import COLLECTIVES

DIST = "torch.distributed."
AVERAGE = f"{DIST}ReduceOp.AVG"
SPAWN = "torch.multiprocessing.spawn"
DDP = (
    "torch.nn.parallel.DistributedDataParallel",
    "torch.nn.parallel.distributed.DistributedDataParallel",
)
_RANKS = (
    *(f"{DIST}get_rank", f"{XM}.is_master_ordinal"),
    *("torch_xla.runtime.global_ordinal", "torch_xla.runtime.local_ordinal"),
)
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "SLURM_LOCALID", "OMPI_COMM_WORLD_RANK")
DATA_PARALLEL = ("torch.nn.DataParallel", "torch.nn.parallel.DataParallel")


@remembered
def replicated_files(program: Program) -> set[SourceFile]:
    return scripts_with(program, program.calls(START, *DDP, *LAUNCHERS))


def distributed_calls(program: Program, files: set[SourceFile]) -> list[ast.Call]:
    calls = (call for call in program.every(ast.Call) if program.called(call).startswith(DIST))
    return [call for call in calls if program.file_of(call) in files]


def is_xla_group(start: ast.Call) -> bool:
    is_named = constant(argument(start, 0, "backend")) == "xla"
    return is_named or constant(argument(start, 1, "init_method")) == "xla://"


@remembered
def files_in_an_xla_group(program: Program) -> set[SourceFile]:
    return scripts_with(program, (call for call in program.calls(START) if is_xla_group(call)))


def nccl_settings(program: Program, start: ast.Call) -> list[ast.Constant]:
    """The strings that a process group's back end is set to, if each of them is `"nccl"`."""
    backend = argument(start, 0, "backend")
    flags = options(program).get(attribute_name(backend), ()) if backend else ()
    parts: list[ast.AST | None] = [argument(flag, None, "default") for flag in flags]
    parts += inputs_of(program, backend) if backend else ()
    names = [part for part in parts if isinstance(part, ast.Constant)]
    is_plain = all(
        isinstance(part, ast.Name | ast.Attribute | ast.Constant | ast.arg) for part in parts
    )
    return names if is_plain and all(name.value == "nccl" for name in names) else []


def reduction_of(program: Program, all_reduce: ast.Call) -> str:
    """`"AVG"`, for `op=ReduceOp.AVG`; empty if unknown."""
    operation = argument(all_reduce, 1, "op")
    return program.name_of(operation).rpartition(".")[2] if operation else "SUM"


@remembered
def collective_statements(program: Program) -> list[ast.stmt]:
    """The statements that exchange tensors between replicas, outside the models."""
    calls = [
        call
        for call in program.calls(*COLLECTIVES)
        if program.called(call).startswith(XM)
        or program.file_of(call) in files_in_an_xla_group(program)
    ]
    return [
        statement
        for call in calls
        if program.file_of(call) in replicated_files(program)
        if program.scope_of(call) not in inside_models(program)
        if (statement := program.as_statement(call))
    ]


def is_only_launched(program: Program, files: set[SourceFile]) -> bool:
    """Whether these files start their replicas themselves, and in no other way."""
    launches = [call for call in program.calls(*LAUNCHERS) if program.file_of(call) in files]
    workers = [worker_of(program, launch) for launch in launches]
    return bool(workers) and all(worker and not program.callers(worker) for worker in workers)


@remembered
def files_that_place(program: Program) -> set[SourceFile]:
    """The files of the scripts that use a device; several CPU processes need no port."""
    placing = (
        call
        for call in program.every(ast.Call)
        if method_of(call) in ("to", "cuda") or program.called(call).startswith("torch_xla.")
    )
    return scripts_with(program, placing)


@remembered
def _rank_parameters(program: Program) -> set[ast.arg]:
    return {
        first for worker in workers(program) for first in positional_parameters(worker.args)[:1]
    }


def depends_on_rank(program: Program, node: ast.expr) -> bool:
    """Whether the value may differ between replicas because of their numbers."""
    return any(
        part in _rank_parameters(program)
        or program.called(part) in _RANKS
        or constant(part) in _RANK_VARIABLES
        or (isinstance(part, ast.Attribute) and part.attr == "local_rank")  # the launcher's option
        for part in inputs_of(program, node)
    )


def is_device_count(program: Program, node: ast.expr) -> bool:
    """Whether the value is worked out from the number of devices."""
    return any(program.called(part).endswith("device_count") for part in inputs_of(program, node))


def is_sharded(program: Program, node: ast.AST) -> bool:
    """Whether it calls a function of the program's that splits tensors across devices."""
    called = (name for f in program.callees(node) for name in library_calls(program, f))
    return any(name.endswith(".mark_sharding") for name in called)
