"""Scripts that run one process for each device."""

from __future__ import annotations

import ast

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import method_of
from placefix.source.file import SourceFile
from placefix.training.program import Program
from placefix.training.scripts import LAUNCHERS, scripts_with, worker_of

DIST = "torch.distributed."
START = f"{DIST}init_process_group"
DDP = (
    "torch.nn.parallel.DistributedDataParallel",
    "torch.nn.parallel.distributed.DistributedDataParallel",
)
DATA_PARALLEL = ("torch.nn.DataParallel", "torch.nn.parallel.DataParallel")


@remembered
def replicated_files(program: Program) -> set[SourceFile]:
    return scripts_with(program, program.calls(START, *DDP, *LAUNCHERS))


def distributed_calls(program: Program, files: set[SourceFile]) -> list[ast.Call]:
    calls = (call for call in program.every(ast.Call) if program.called(call).startswith(DIST))
    return [call for call in calls if program.file_of(call) in files]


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
