"""Report what could leave replicas apart or waiting, and what has never been run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, keyword
from placefix.training.launches import START, runs_before_launch, uses_the_runtime
from placefix.training.program import Program
from placefix.training.replicas import (
    AVERAGE,
    DATA_PARALLEL,
    DDP,
    DIST,
    SPAWN,
    files_in_an_xla_group,
    files_that_place,
    is_xla_group,
    replicated_files,
)
from placefix.training.scripts import scripts_with
from placefix.training.steps import is_reduced
from placefix.training.work import XLA_STEP, optimizer_steps

NAME = "replicas-left"
CONSEQUENCE = Consequence.WRONG

_CRASH, _SLOW, _NOTE = Consequence.CRASH, Consequence.SLOW, Consequence.NOTE
_STARTS = (SPAWN, "torch.multiprocessing.Process")
_SHARDING = tuple(f"{DIST}{part}" for part in ("fsdp", "rpc", "tensor", "_tensor", "pipelin"))
_OF_OBJECTS = ("all_gather_object", "broadcast_object_list", "gather_object", "scatter_object_list")
_SYNC_NORMS = ("torch.nn.SyncBatchNorm", "torch.nn.SyncBatchNorm.convert_sync_batchnorm")
_METHODS_OF_DDP = ("_set_static_graph", "register_comm_hook")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for part in (_processes, _sharding, _too_early, _lost_with_ddp, _unreduced):
        yield from (f for f in part(program) if f.at.span.file in files_that_place(program))


def _sharding(program: Program) -> Iterator[Finding]:
    calls = [call for call in program.every(ast.Call) if program.called(call).startswith(_SHARDING)]
    for call in {program.file_of(call): call for call in reversed(calls)}.values():
        reason = f"`{program.called(call)}` is not ported"
        yield advice(program, call, reason, "use torch_xla's SPMD sharding", _CRASH)


def _processes(program: Program) -> Iterator[Finding]:
    for call in program.calls(*_STARTS):
        reason = "these processes would each train alone, if they could share the XLA device at all"
        help = "start them with `torch_xla.launch`, and step with `xm.optimizer_step`"
        yield advice(program, call, reason, help)
    for call in program.calls(*DDP):
        reason = "unverified: DDP on XLA has not been run"
        yield advice(program, call, reason, "check it on a TPU", _NOTE)
    for call in filter(is_xla_group, program.calls(START)):
        reason = "unverified: XLA's CPU runtime cannot run a process group across devices"
        yield advice(
            program, call, reason, "on a TPU, check that the replicas' weights agree", _NOTE
        )
    for call in program.calls(*(DIST + name for name in _OF_OBJECTS)):
        if program.file_of(call) in files_in_an_xla_group(program):
            reason = "XLA's process group exchanges only tensors that are on the device"
            yield advice(program, call, reason, "use `xm.mesh_reduce`", _CRASH)
    for average in program.uncalled(AVERAGE):
        if program.file_of(average) in files_in_an_xla_group(program):
            reason = "XLA's process group has no `ReduceOp.AVG`"
            yield advice(program, average, reason, "take the sum, and divide it", _CRASH)
    for call in program.calls(*DATA_PARALLEL):
        if program.file_of(call) in replicated_files(program):
            help = "run the script's distributed mode to use them all"
            yield advice(program, call, "`DataParallel` uses one XLA device", help, _SLOW)


def _too_early(program: Program) -> Iterator[Finding]:
    for call in program.every(ast.Call):
        if runs_before_launch(program, call) and uses_the_runtime(program, call):
            reason = "replicas cannot be started once this has used the XLA runtime"
            yield advice(program, call, reason, "move it into the worker, after the start", _CRASH)


def _lost_with_ddp(program: Program) -> Iterator[Finding]:
    files = replicated_files(program)
    for call in (call for call in program.calls(*_SYNC_NORMS) if program.file_of(call) in files):
        help = "build the model with `torch_xla.core.functions.SyncBatchNorm`"
        if program.file_of(call) in files_in_an_xla_group(program):
            yield advice(program, call, "`SyncBatchNorm` refuses XLA tensors", help, _CRASH)
        else:
            reason = "without a process group, `SyncBatchNorm` sees only its own replica's batch"
            yield advice(program, call, reason, help)
    for call in program.every(ast.Call):
        option = keyword(call, "find_unused_parameters")
        if option and constant(option.value) is not False and program.callees(call):
            reason = "`find_unused_parameters` does nothing: replicas hang if they use other ones"
            help = "have all replicas use the same parameters in each step, and remove it"
            yield advice(program, option, reason, help, _CRASH)
    if not program.calls(*DDP):
        for name in (name for name in program.uncalled(*DDP) if program.file_of(name) in files):
            yield advice(program, name, "no model is wrapped in DDP any more", "use `Replica`")
        for call, _ in program.method_calls(*_METHODS_OF_DDP):
            yield advice(program, call, "`Replica` lacks this method of DDP", "remove it", _CRASH)


def _unreduced(program: Program) -> Iterator[Finding]:
    reason = "nothing averages these gradients, so each replica would train alone"
    help = "call `xm.reduce_gradients(optimizer)`, or `xm.all_reduce` on them, before the update"
    files = replicated_files(program)
    for step in optimizer_steps(program):
        is_plain = program.called(step) != XLA_STEP and not is_reduced(program, step)
        if is_plain and isinstance(step, ast.Call) and program.file_of(step) in files:
            yield advice(program, step, reason, help)
    without_step = files - scripts_with(program, optimizer_steps(program))
    for call, _ in program.method_calls("backward"):
        if program.file_of(call) in without_step:
            yield advice(program, call, reason, help)
