"""Mixed precision: autocast regions and gradient scalers."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, constant, method_of, structure
from placefix.semantic.scopes import variable_of
from placefix.training.program import Program
from placefix.training.variables import aliases

CUDA_AUTOCASTS = ("torch.cuda.amp.autocast", "torch.cuda.amp.autocast_mode.autocast")
AUTOCASTS = ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
CUDA_SCALERS = ("torch.cuda.amp.GradScaler", "torch.cuda.amp.grad_scaler.GradScaler")
SCALERS = (
    *CUDA_SCALERS,
    "torch.GradScaler",
    "torch.amp.GradScaler",
    "torch.amp.grad_scaler.GradScaler",
    "torch_xla.amp.GradScaler",
)
HALVES = ("torch.float16", "torch.half")


@remembered
def uses_low_precision(program: Program) -> bool:
    halves = program.attributes("half", "float16", "bfloat16")
    return bool(halves or program.calls(*AUTOCASTS, *CUDA_AUTOCASTS))


@remembered
def scaler_calls(program: Program) -> list[tuple[ast.Call, ast.expr]]:
    """Each call of a method of a gradient scaler, and the scaler.

    An object of unknown class is one if the program does `it.scale(loss).backward()`.
    """
    scaling = {
        place
        for call, receiver in program.method_calls("scale")
        if not program.callees(call)
        and method_of(program.parent[program.parent[call]]) == "backward"
        for place in _storage(program, receiver)
    }
    return [
        (call, call.func.value)
        for call in program.every(ast.Call)
        if isinstance(call.func, ast.Attribute)
        and (
            program.kinds(call.func.value).intersection(SCALERS)
            or (scaling and not scaling.isdisjoint(_storage(program, call.func.value)))
        )
    ]


def exactness_demands(program: Program) -> dict[ast.stmt, ast.expr]:
    """The statements that may forbid TF32, and the value of each: `allow_tf32 = False`."""
    found: dict[ast.stmt, ast.expr] = {}
    for target in program.attributes("allow_tf32", "fp32_precision"):
        value = assigned_value(program, target)
        if value and program.name_of(target.value).startswith("torch.backends"):
            is_chosen = target.attr == "allow_tf32" and not isinstance(value, ast.Constant)
            if is_chosen or constant(value) in (False, "ieee"):
                found[program.statement_of(target)] = value
    for call in program.calls("torch.set_float32_matmul_precision"):
        statement, level = program.as_statement(call), argument(call, 0, "precision")
        if statement and level and constant(level) in ("highest", None):
            found[statement] = level
    return found


def _storage(program: Program, node: ast.expr) -> Iterator[Hashable]:
    """The variables, attributes and items that an object is taken from."""
    for alias in aliases(program, node):
        if isinstance(alias, ast.Name):
            yield variable_of(program, alias)
        elif isinstance(alias, ast.Attribute):
            yield program.tree_of(alias), alias.attr
        elif isinstance(alias, ast.Subscript):
            yield program.tree_of(alias), structure(alias)
