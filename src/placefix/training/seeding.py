"""Where a program seeds its random numbers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.arguments import Partial
from placefix.interpreter.definitions import Function, Method
from placefix.interpreter.values import Value
from placefix.semantic.scopes import identifier
from placefix.training.devices import XM, files_with_a_device
from placefix.training.launches import runs_before_launch
from placefix.training.program import Program

_HOST_SEEDS = ("torch.manual_seed", "torch.random.manual_seed")
_DEVICE_SEEDS = ("torch_xla.manual_seed", f"{XM}.set_rng_state")
_DATASET_METHODS = ("__getitem__", "__iter__", "__call__")


def host_only_seeds(program: Program) -> Iterator[ast.Call]:
    """The calls that seed the host but not the device, where the device may be used."""
    seeded = set(map(program.scope_of, program.calls(*_DEVICE_SEEDS)))
    for call in program.calls(*_HOST_SEEDS):
        scope = program.scope_of(call)
        if scope in seeded or program.file_of(call) not in files_with_a_device(program):
            continue
        if not runs_before_launch(program, call) and not _runs_in_a_worker(program, scope):
            yield call


def _runs_in_a_worker(program: Program, scope: ast.AST) -> bool:
    """Whether a DataLoader may call it in a worker process, which must not touch the device."""
    options = (o.value for o in program.every(ast.keyword) if o.arg == "worker_init_fn")
    values = (value for option in options for value in program.values(option))
    return identifier(scope) in _DATASET_METHODS or scope in map(function_of, values)


def function_of(value: Value) -> ast.AST | None:
    """The definition behind a function, a bound method or a `partial` of either."""
    match value:
        case Function(node=node) | Method(function=Function(node=node)):
            return node
        case Partial(callee=callee):
            return function_of(callee)
    return None
