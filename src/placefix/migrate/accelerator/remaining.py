"""The uses of CUDA that stay, so that the program still runs on CUDA as it did."""

from __future__ import annotations

import ast

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import constant
from placefix.training.backends import cuda_checks, runs_only_on_cuda
from placefix.training.cuda_code import is_memory_counter
from placefix.training.program import Program

# These do nothing without a GPU. `torch.accelerator.empty_cache` is no substitute: MPS raises.
_HARMLESS = (
    "torch.backends.cuda.",
    "torch.backends.cudnn.",
    "torch.cuda.OutOfMemoryError",
    "torch.cuda.empty_cache",
    "torch.cuda.is_available",
    "torch.cuda.is_initialized",
    "torch.cuda.manual_seed",
)


def may_stay(program: Program, node: ast.AST) -> bool:
    name = program.name_of(node)
    return (
        (name.startswith(_HARMLESS) and name != "torch.backends.cuda.sdp_kernel")
        or is_memory_counter(name)
        or constant(node) == "CUDA_VISIBLE_DEVICES"
        or node in _parts_of_checks(program)
        or runs_only_on_cuda(program, node)
        or _takes_only_literals(program, node)
    )


@remembered
def _parts_of_checks(program: Program) -> set[ast.AST | None]:
    return {part for check in cuda_checks(program) for part in (check.node, check.name)}


def _takes_only_literals(program: Program, node: ast.AST) -> bool:
    return any(
        isinstance(outer, ast.pattern)
        or (isinstance(outer, ast.Subscript) and program.name_of(outer.value).endswith(".Literal"))
        for outer in program.enclosing(node)
    )
