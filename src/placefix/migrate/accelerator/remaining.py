"""Which uses of CUDA stay, since the program must still run there as it did."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.nodes import constant, method_of
from placefix.training.backends import cuda_checks, runs_only_on_cuda
from placefix.training.devices import cuda_names, moved_to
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
_COUNTERS = ("memory_allocated", "memory_reserved", "memory_cached")
_SHOW = ("print", "debug", "info", "warn", "warning", "error")
_PORTABLE = ("torch.cuda.synchronize", "torch.cuda.set_device", "torch.cuda.amp.")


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


def only_shows(statement: ast.AST) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and getattr(call.func, "id", method_of(call)) in _SHOW


def is_memory_counter(name: str) -> bool:
    """These answer 0 without a GPU."""
    return name.startswith("torch.cuda.") and name.endswith(_COUNTERS)


@remembered
def _parts_of_checks(program: Program) -> set[ast.AST | None]:
    return {part for check in cuda_checks(program) for part in (check.node, check.name)}


def _takes_only_literals(program: Program, node: ast.AST) -> bool:
    return any(
        isinstance(outer, ast.pattern)
        or (isinstance(outer, ast.Subscript) and program.name_of(outer.value).endswith(".Literal"))
        for outer in program.enclosing(node)
    )


def needs_cuda(program: Program, node: ast.AST) -> bool:
    """Whether it names a part of PyTorch, or an extension, that only CUDA has."""
    if (
        not isinstance(node, ast.Name | ast.Attribute)
        or type(program.parent[node]) is ast.Attribute
    ):
        return constant(node) == "nccl"
    name = program.name_of(node) or program.name_of(getattr(node, "value", node))
    is_portable = name.startswith(_PORTABLE) or name.endswith(("Tensor", ".is_available"))
    return "cud" in name.lower() and not is_portable and name != "torch.cuda.device_count"


def has_portable_work(program: Program, roots: Iterable[ast.AST]) -> bool:
    """Whether the code places or computes something that any accelerator should."""
    return any(
        node in cuda_names(program)
        or moved_to(node)
        or method_of(node) in ("cuda", "pin_memory")
        or program.called(node).startswith((*_PORTABLE, "torch.accelerator."))
        or program.name_of(node).endswith(("Tensor", "DataParallel"))
        for root in roots
        for node in _outside_cuda_calls(program, root)
    )


def _outside_cuda_calls(program: Program, root: ast.AST) -> Iterator[ast.AST]:
    queue = [root]
    for node in queue:
        if not (isinstance(node, ast.Call) and needs_cuda(program, node.func)):
            yield node
            queue += program.children[node]
