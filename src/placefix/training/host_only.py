"""Code that has to run on the CPU."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import argument, constant, method_of
from placefix.semantic.scopes import bindings, variable_of
from placefix.training.program import Program
from placefix.training.tensors import is_forward
from placefix.training.work import reach

_QUANTIZATION = ("torch.quantization.", "torch.ao.quantization.")
_PROCESSES = ("multiprocessing.", "torch.multiprocessing.", "concurrent.futures.Process", "joblib.")


def is_in_dataset(program: Program, node: ast.AST) -> bool:
    """Whether it is part of a data set, or of what a loader's workers run."""
    return node in _dataset_code(program)


@remembered
def _dataset_code(program: Program) -> set[ast.AST]:
    code: list[ast.stmt] = []
    for cls in program.every(ast.ClassDef):
        if any(program.name_of(base).endswith("Dataset") for base in cls.bases):
            code += _bodies(cls.body)
    for option in program.every(ast.keyword):
        if option.arg in ("collate_fn", "worker_init_fn"):
            code += bodies_named_in(program, option.value)
    return set(reach(program, code))


@remembered
def cpu_demands(program: Program) -> dict[ast.Call, str]:
    """The calls that rule out an accelerator for the whole script, each with the reason."""
    found = {}
    for call in program.every(ast.Call):
        name = program.called(call)
        if method_of(call) == "share_memory":
            found[call] = "its weights are shared between processes"
        elif name.startswith(_QUANTIZATION):
            found[call] = "quantized models run only there"
        elif name.startswith(_PROCESSES) and _forks_a_model(program, call):
            found[call] = "a forked process cannot use the accelerator of its parent"
        elif name == "torch.distributed.init_process_group" and (
            constant(argument(call, 0, "backend")) == "gloo"
        ):
            found[call] = "each process would need a device of its own"
    return found


def _forks_a_model(program: Program, start: ast.Call) -> bool:
    """Whether the function that starts processes hands out one that runs a model."""
    calls = program.own(program.scope_of(start), ast.Call)
    given = (a for call in calls for a in (*call.args, *(k.value for k in call.keywords)))
    named = (name for name in given if isinstance(name, ast.Name))
    workers = [line for name in named for line in bodies_named_in(program, name)]
    return any(is_forward(program, node) for node in reach(program, workers))


def bodies_named_in(program: Program, node: ast.expr) -> list[ast.stmt]:
    """The statements of the functions of its own file that an expression mentions."""
    variables = (variable_of(program, name) for name in program.within(node, ast.Name))
    return _bodies(bound for variable in variables for bound in bindings(program, variable))


def _bodies(nodes: Iterable[ast.AST]) -> list[ast.stmt]:
    return [line for node in nodes if isinstance(node, FunctionNode) for line in node.body]
