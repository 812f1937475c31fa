"""Ask about the host's devices in a way that works in a replica, and before the launch."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.launches import runs_before_launch, runs_only_in_the_parent
from placefix.training.program import Program
from placefix.training.replicas import replicated_files
from placefix.training.scripts import LAUNCHERS, scripts_with

NAME = "device-queries"
CONSEQUENCE = Consequence.CRASH

_COUNTS = ("torch.cuda.device_count", "torch.accelerator.device_count")
_CURRENT = ("torch.cuda.current_device", "torch.accelerator.current_accelerator")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for query, template in _queries(program):
        draft = Draft(program, spelling, query)
        draft.replace(query, code := draft.spell(template))
        yield draft.finding("this asks about GPUs", f"use `{code}`")
    # The `seeds` step gives the host's seed to each replica's device, once it has started.
    seeding = set(map(program.scope_of, program.calls("torch.manual_seed")))
    for call in program.calls("torch.cuda.manual_seed", "torch.cuda.manual_seed_all"):
        statement = program.as_statement(call)
        if statement and program.scope_of(call) in seeding and runs_before_launch(program, call):
            draft = Draft(program, spelling, call)
            draft.delete(statement)
            yield draft.finding("no device can be seeded before the replicas start", "remove it")


def _queries(program: Program) -> Iterator[tuple[ast.expr, str]]:
    launched = scripts_with(program, program.calls(*LAUNCHERS))
    for call in program.calls(*_COUNTS):
        if runs_only_in_the_parent(program, call):
            yield call, "ask_runtime(torch_xla.device_count)"
        elif runs_before_launch(program, call) and program.file_of(call) not in launched:
            yield call, 'int(os.environ.get("LOCAL_WORLD_SIZE", 1))'  # as `torchrun` sets it
        elif program.file_of(call) in replicated_files(program):
            yield call, "xr.local_device_count()"  # `device_count` would give the replica's own
    for name in _device_names(program):
        if runs_only_in_the_parent(program, name):
            yield name, "ask_runtime(xm.xla_device_kind)"
    for call in program.calls(*_CURRENT):
        if runs_before_launch(program, call):
            yield call, 'torch.device("xla")'


def _device_names(program: Program) -> Iterator[ast.expr]:
    yield from program.calls("torch.cuda.get_device_name")
    for name in program.attributes("name"):
        if program.called(name.value) == "torch.cuda.get_device_properties":
            yield name
