"""Pools of earlier outputs, such as a GAN's, that are filled and drawn from at random."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import assigned_value, returned
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import is_receiver, parameter_of, variable_of
from placefix.training.loops import loops_running
from placefix.training.meters import is_instance
from placefix.training.program import Program
from placefix.training.tensors import is_on_device, operation
from placefix.training.variables import definitions, has_known_callers

_JOINS = ("cat", "stack")
_OPERATIONS = (*_JOINS, "Variable", "append", "clone", "detach", "pop", "size", "unsqueeze")
_DRAWS = ("random.", "numpy.random.")


def pool_calls(program: Program) -> Iterator[list[ast.Call]]:
    """All calls of each method that only shuffles the rows of a batch with rows that it kept."""
    for method in program.every(ast.FunctionDef):
        calls = program.callers(method)
        if not (calls and len(method.args.args) == 2 and _shuffles_rows(program, method)):
            continue
        if has_known_callers(program, method) and all(
            len(call.args) == 1
            and loops_running(program, call)
            and is_on_device(program, call.args[0])
            for call in calls
        ):
            yield calls


def _shuffles_rows(program: Program, method: ast.FunctionDef) -> bool:
    calls = list(program.within(method, ast.Call))
    return (
        any(program.called(call).startswith(_DRAWS) for call in calls)
        and any(program.within(method, ast.For))
        and all(_only_rearranges(program, call) for call in calls)
        and all(_is_private(program, node, method) for node in program.within(method, ast.expr))
        and isinstance(method.body[-1], ast.Return)
        and all(_is_batch(program, result) for result in returned(program, method))
    )


def _only_rearranges(program: Program, call: ast.Call) -> bool:
    name = program.called(call)
    is_host_work = name.startswith(_DRAWS) or name in ("builtins.len", "builtins.range")
    return is_host_work or operation(program, call)[0] in _OPERATIONS


def _is_private(program: Program, node: ast.expr, method: ast.FunctionDef) -> bool:
    """False for what could bring in a tensor from elsewhere, or let one of the rows out."""
    match node:
        case ast.Name():
            return bool(program.name_of(node)) or variable_of(program, node).scope is method
        case ast.Attribute(owner, name) if is_receiver(program, owner):
            parent = program.parent[node]
            holds_rows = isinstance(parent, ast.Subscript | ast.Attribute)
            return not holds_rows or all(
                program.is_within(other, method) or _starts_empty(program, other)
                for other in program.attributes(name)
                if program.class_of(other) is program.class_of(method)
                or (not is_receiver(program, other.value) and _may_be_pool(program, other, method))
            )
    return True


def _may_be_pool(program: Program, node: ast.Attribute, method: ast.FunctionDef) -> bool:
    owner = program.class_of(method)
    return owner is not None and any(is_instance(v, owner) for v in program.values(node.value))


def _starts_empty(program: Program, node: ast.Attribute) -> bool:
    match assigned_value(program, node):
        case ast.List([]):
            return is_store(node)
    return False


def _is_batch(program: Program, result: ast.expr | None) -> bool:
    if isinstance(result, ast.Name):
        sources = [] if parameter_of(program, result) else definitions(program, result) or [result]
        return all(source is not result and _is_batch(program, source) for source in sources)
    name, operands = operation(program, result) if result else ("", [])
    return name in _JOINS or (name == "Variable" and _is_batch(program, operands[0]))
