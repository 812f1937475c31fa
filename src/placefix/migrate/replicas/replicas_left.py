"""Report what could leave replicas apart, and what has never been run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.training.devices import runs_before_launch
from placefix.training.program import Program
from placefix.training.replicas import (
    DATA_PARALLEL,
    DDP,
    DIST,
    START,
    files_that_place,
    replicated_files,
)
from placefix.training.scripts import scripts_with
from placefix.training.steps import is_reduced
from placefix.training.work import XLA_STEP, optimizer_steps

NAME = "replicas-left"
CONSEQUENCE = Consequence.WRONG

_APART = "nothing averages these gradients, so each replica would train alone"
_REDUCE = "call `xm.reduce_gradients(optimizer)`, or `xm.all_reduce` on them, before the update"
_TOUCH_THE_DEVICE = ("torch_xla.device", "torch_xla.device_count", "torch_xla.manual_seed")
_PROCESSES = (
    "these processes would each train alone, if they could share the XLA device at all",
    "start them with `torch_xla.launch`, and step with `xm.optimizer_step`",
    Consequence.WRONG,
)
_BY_NAME = {
    "torch.multiprocessing.spawn": _PROCESSES,
    "torch.multiprocessing.Process": _PROCESSES,
    **dict.fromkeys(
        DDP, ("unverified: DDP on XLA has not been run", "check it on a TPU", Consequence.NOTE)
    ),
}
_SHARDING = tuple(f"{DIST}{part}" for part in ("fsdp", "rpc", "tensor", "_tensor", "pipelin"))


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    placing, replicated = files_that_place(program), replicated_files(program)
    seen: set[object] = set()
    for call in (c for c in program.every(ast.Call) if program.file_of(c) in placing):
        name, file = program.called(call), program.file_of(call)
        if name in _BY_NAME:
            yield advice(program, call, *_BY_NAME[name])
        elif name == START and constant(argument(call, 0, "backend")) == "xla":
            reason = "unverified: XLA's CPU runtime cannot run a process group across devices"
            yield advice(
                program,
                call,
                reason,
                "on a TPU, check that the replicas' weights agree",
                Consequence.NOTE,
            )
        elif name.startswith(_SHARDING) and file not in seen:
            seen.add(file)
            yield advice(
                program,
                call,
                f"`{name}` is not ported",
                "use torch_xla's SPMD sharding",
                Consequence.CRASH,
            )
        elif name in _TOUCH_THE_DEVICE and file in replicated and runs_before_launch(program, call):
            reason = "replicas cannot be started once this has used the XLA runtime"
            yield advice(
                program, call, reason, "move it into the worker, after the start", Consequence.CRASH
            )
        elif name in DATA_PARALLEL and file in replicated:
            reason = "`DataParallel` uses one XLA device"
            yield advice(
                program,
                call,
                reason,
                "run the script's distributed mode to use them all",
                Consequence.SLOW,
            )
    yield from _unreduced(program)


def _unreduced(program: Program) -> Iterator[Finding]:
    files = replicated_files(program) & files_that_place(program)
    for step in optimizer_steps(program):
        is_plain = program.called(step) != XLA_STEP and not is_reduced(program, step)
        if is_plain and isinstance(step, ast.Call) and program.file_of(step) in files:
            yield advice(program, step, _APART, _REDUCE)
    stepping = scripts_with(program, optimizer_steps(program))
    for call, _ in program.method_calls("backward"):
        if program.file_of(call) in files - stepping:
            yield advice(program, call, _APART, _REDUCE)
