"""Calls that only compute or store on the host, so that it does not matter when they run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import is_store, method_of
from placefix.semantic.scopes import variable_of
from placefix.torchapi.operation import Method, Rank
from placefix.torchapi.operations import operation
from placefix.training.program import Program
from placefix.training.reads import is_within_a_read
from placefix.training.tensors import is_forward, is_on_device
from placefix.training.variables import receiving
from placefix.training.work import reach

_PURE = ("builtins.", "math.", "numpy.", "collections.", "statistics.", "sklearn.metrics.")
_IMPURE = ("builtins.open", "builtins.input", "builtins.next", "builtins.exit", "builtins.quit")
_IMPURE_NUMPY = ("numpy.random.", "numpy.save", "numpy.load")
_METHODS = {"append", "extend", "get", "items", "keys", "values", "pop", "popleft", "setdefault"}
_METHODS |= {"format", "join", "item", "tolist", "numpy", "cpu", "astype", "copy", "eq", "round"}
_ASK_ABOUT_A_TENSOR = ("builtins.len", "builtins.isinstance", "torch.is_tensor")


def run_by_call(program: Program, call: ast.Call) -> Iterator[ast.AST]:
    """What a call runs of the project's own code."""
    return reach(program, bodies_of(program, call))


def bodies_of(program: Program, call: ast.AST) -> Iterator[ast.AST]:
    for function in program.callees(call):
        yield from function.body if isinstance(function.body, list) else [function.body]


def reads_the_clock(program: Program, node: ast.AST) -> bool:
    return program.called(node).startswith("time.")


def can_run_any_time(program: Program, call: ast.Call) -> bool:
    """No clock, no output, no random numbers, no exception, and no tensor that is kept."""
    return all(
        not isinstance(node, ast.Raise | ast.Global | ast.Nonlocal | ast.Yield)
        and (not isinstance(node, ast.Call) or is_harmless(program, node))
        and (node is call or not _needs_the_device(program, node))
        for node in (call, *run_by_call(program, call))
    )


def is_harmless(program: Program, call: ast.Call) -> bool:
    """Whether the call itself, apart from the project's code that it runs, only computes."""
    if is_forward(program, call):
        return False
    if name := program.called(call):
        is_impure = name == "builtins.print" or name.startswith((*_IMPURE, *_IMPURE_NUMPY))
        is_pure = name.startswith(_PURE) and not is_impure
        return is_pure or name in ("torch.is_tensor", "torch.cat", "torch.stack")
    return bool(program.callees(call)) or _only_computes(method_of(call))


def _only_computes(method: str) -> bool:
    """A receiver may be anything, so `add`, `log` and other names of many meanings do not count."""
    record = operation(method)
    is_tensors_own = record.method is Method.TENSOR_ONLY and not (record.in_place or record.moves)
    return (
        method in _METHODS
        or is_tensors_own
        or record.rank is Rank.REDUCED
        or record.keeps_elements
        or record.reads_metadata
    )


def _needs_the_device(program: Program, node: ast.AST) -> bool:
    """Whether it is a tensor that was not passed in, or one that is kept rather than read."""
    if not isinstance(node, ast.expr) or not is_on_device(program, node):
        return False
    if isinstance(node, ast.Name) and isinstance(variable_of(program, node).scope, ast.Module):
        return True
    if isinstance(node, ast.Attribute) and not is_on_device(program, node.value):
        return True
    parent = program.parent[node]
    return not (
        is_within_a_read(program, node)
        or is_store(node)
        or isinstance(parent, ast.Attribute)
        or (isinstance(parent, ast.expr) and is_on_device(program, parent))
        or isinstance(assigned_to(program, node), ast.Name)
        or program.called(parent) in _ASK_ABOUT_A_TENSOR
        or receiving(program, node)
    )
