"""Where a program seeds its random numbers."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from placefix.interpreter.arguments import Partial
from placefix.interpreter.definitions import Function, Method
from placefix.interpreter.values import Value
from placefix.semantic.modules import is_main_guard
from placefix.semantic.nodes import argument, keyword
from placefix.semantic.scopes import identifier
from placefix.semantic.search import reachable
from placefix.source.file import SourceFile
from placefix.torchapi.operations import operation
from placefix.training.devices import (
    XM,
    files_with_a_device,
    is_device,
    moved_to,
)
from placefix.training.launches import START, runs_before_launch
from placefix.training.program import Program
from placefix.training.scripts import LAUNCHERS, scripts, worker_of
from placefix.training.tensors import is_module, is_on_device
from placefix.training.trainers import LIGHTNING, library_placements, may_start_replicas
from placefix.training.work import reach

_HOST_SEEDS = (
    *("torch.manual_seed", "torch.random.manual_seed", "timm.utils.random_seed"),
    *("transformers.set_seed", "transformers.trainer_utils.set_seed"),
    *(f"{package}.seed_everything" for package in LIGHTNING),
)
_DEVICE_SEEDS = ("torch_xla.manual_seed", f"{XM}.set_rng_state", "accelerate.utils.set_seed")
_FACTORIES = ("rand", "randn", "randint", "randperm")
_SAMPLERS = ("sample", "rsample", "generate")
# Layers and models that have dropout in them.
_DROPPING = ("torch.nn.Transformer", "transformers.", "timm.", "torchvision.models.")
_DATASET_METHODS = ("__getitem__", "__iter__", "__call__")


def host_only_seeds(program: Program) -> Iterator[ast.Call]:
    """The calls that seed the host but not the device, where the device may be used."""
    seeded = set(map(program.scope_of, program.calls(*_DEVICE_SEEDS)))
    for call in () if may_start_replicas(program) else program.calls(*_HOST_SEEDS):
        scope = program.scope_of(call)
        if scope in seeded or program.file_of(call) not in files_with_a_device(program):
            continue
        if not runs_before_launch(program, call) and not _runs_in_a_worker(program, scope):
            yield call


def unseeded_starts(program: Program) -> Iterator[ast.stmt]:
    """In each script that may draw on an unseeded device, where it starts to use the device.

    The statement runs once in a process, and not before the process group is there.
    """
    for script, files in scripts(program).items():
        if draws_unseeded(program, files) and not may_start_replicas(program):
            launches = (
                call for call in program.calls(*LAUNCHERS) if program.file_of(call) in files
            )
            workers = [worker.body for call in launches if (worker := worker_of(program, call))]
            for block in workers or [program.trees[script].body]:
                yield from filter(None, [_first_use(program, block)])


def draws_unseeded(program: Program, files: Collection[SourceFile]) -> bool:
    """Whether these files draw random numbers on a device that some run leaves unseeded."""
    calls = [call for call in program.every(ast.Call) if program.file_of(call) in files]
    seeds = (call for call in calls if program.called(call) in _DEVICE_SEEDS)
    is_seeded = not all(_is_optional(program, seed) for seed in seeds)
    # A seed from before the replicas start must reach them, also for draws that a library makes.
    on_host = (call for call in calls if program.called(call) in _HOST_SEEDS)
    is_lost = any(runs_before_launch(program, seed) for seed in on_host)
    return not is_seeded and (is_lost or any(_draws_on_device(program, call) for call in calls))


def _is_optional(program: Program, seed: ast.Call) -> bool:
    """Whether it is under an `if seed is not None` that skips the host's seed as well."""
    calls = reachable([seed], lambda inner: program.callers(program.scope_of(inner))[:1])
    guards = (n for call in calls for n in program.enclosing(call) if isinstance(n, ast.If))
    return any(
        program.called(node) in _HOST_SEEDS
        for guard in guards
        if not is_main_guard(guard.test)
        for node in reach(program, [guard])
    )


def _draws_on_device(program: Program, call: ast.Call) -> bool:
    name, short = program.called(call), program.called_name(call)
    if name.startswith("torch.") and "dropout" in short.lower():
        return True
    if name.startswith(_DROPPING) or (name.startswith("torch.nn.") and keyword(call, "dropout")):
        return is_module(program, call)
    is_random = short in (*_FACTORIES, *_SAMPLERS) or operation(short).is_random
    return is_random and not keyword(call, "generator") and is_on_device(program, call)


def _first_use(program: Program, block: list[ast.stmt]) -> ast.stmt | None:
    """The first statement that moves something to the device, as deep as runs only once."""
    groups = [s for s in block if START in map(program.called, reach(program, [s]))]
    for statement in block[block.index(groups[-1]) if groups else 0 :]:
        if not any(_places(program, node) for node in reach(program, [statement])):
            continue
        inner = _first_use(program, _run_once_by(program, statement))
        if inner or statement not in groups:
            return inner or statement
    return None


def _places(program: Program, node: ast.AST) -> bool:
    device = isinstance(node, ast.Call) and (moved_to(node) or argument(node, None, "device"))
    return node in library_placements(program) or bool(device and is_device(program, device))


def _run_once_by(program: Program, statement: ast.stmt) -> list[ast.stmt]:
    """The body of the main guard, or of a function that only this statement calls."""
    match statement:
        case ast.If(test, body) if is_main_guard(test):
            return body
        case ast.Expr(ast.Call() as call):
            match program.callees(call):
                case [ast.FunctionDef() as function] if program.callers(function) == [call]:
                    return function.body
    return []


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
