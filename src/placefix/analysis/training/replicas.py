"""Scripts that run one process for each device."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable

from placefix.analysis.training.devices import LAUNCHERS, reached
from placefix.analysis.training.program import Program, argument, method_of, remembered
from placefix.analysis.values import Function
from placefix.model.changes import FunctionNode
from placefix.source.file import SourceFile

DIST = "torch.distributed."
START = f"{DIST}init_process_group"
DDP = (
    "torch.nn.parallel.DistributedDataParallel",
    "torch.nn.parallel.distributed.DistributedDataParallel",
)
DATA_PARALLEL = ("torch.nn.DataParallel", "torch.nn.parallel.DataParallel")


def worker_of(program: Program, launch: ast.Call) -> FunctionNode | None:
    named = argument(launch, 0, "fn")
    found = {v.node for v in program.values(named) if type(v) is Function} if named else set()
    worker = found.pop() if len(found) == 1 else None
    return worker if isinstance(worker, FunctionNode) and worker in program else None


@remembered
def _uses(program: Program) -> dict[SourceFile, set[SourceFile]]:
    links: dict[SourceFile, set[SourceFile]] = defaultdict(set)
    for call in program.every(ast.Call):
        links[program.file_of(call)].update(map(program.file_of, program.callees(call)))
    for launch in program.calls(*LAUNCHERS):
        if worker := worker_of(program, launch):
            links[program.file_of(launch)].add(program.file_of(worker))
    return links


def files_run_by(program: Program, file: SourceFile) -> set[SourceFile]:
    return reached(_uses(program), [file])


@remembered
def scripts(program: Program) -> dict[SourceFile, set[SourceFile]]:
    """Each file that no other calls into, and the files that it runs."""
    runs = {file: files_run_by(program, file) for file in program.trace.trees}
    helpers = {used for file, files in runs.items() for used in files if file not in runs[used]}
    return {file: files for file, files in runs.items() if file not in helpers}


def scripts_with(program: Program, nodes: Iterable[ast.AST]) -> set[SourceFile]:
    """All the files of the scripts that run any of these nodes."""
    holders = set(map(program.file_of, nodes))
    return {file for files in scripts(program).values() if files & holders for file in files}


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
