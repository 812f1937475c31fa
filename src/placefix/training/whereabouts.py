"""What the analysis knows of where a value is, and what it does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter import proofs
from placefix.interpreter.objects import place_of
from placefix.interpreter.places import device_roots, is_chosen
from placefix.interpreter.values import ARRAY, Tensor, Unknown, Value, has_graph
from placefix.model.changes import FunctionNode
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import stores
from placefix.torchapi.creation import SIZED_FACTORIES
from placefix.training.program import Program
from placefix.training.tensors import is_module
from placefix.training.variables import aliases


def is_tensor(program: Program, node: ast.expr) -> bool:
    """Whether it is one in some context."""
    return any(isinstance(value, Tensor) for value in program.values(node))


def is_unknown(program: Program, node: ast.expr) -> bool:
    return any(isinstance(value, Unknown) for value in program.values(node))


def is_on_host(program: Program, node: ast.expr) -> bool:
    """Whether it is known to be a tensor on the CPU, in every context."""
    values = program.values(node)
    return bool(values) and all(
        isinstance(value, Tensor) and value.place and not device_roots(value.place)
        for value in values
    )


def is_unplaced_tensor(program: Program, node: ast.expr) -> bool:
    """Whether it is always a tensor here, and in some context one of which no device is known."""
    values = program.values(node)
    snapshots = program.trace.snapshots.get(program.statement_of(node), ())
    return any(isinstance(value, Tensor | Unknown) and not value.place for value in values) and all(
        any(proofs.is_tensor(value, snapshot.branch) for snapshot in snapshots) for value in values
    )


def runs_on_device(program: Program, model: ast.expr) -> bool:
    """Whether it is a model that the program has moved."""
    values = program.values(model)
    is_called = is_unknown(program, model) and program.call_of(model)
    is_moved = all(is_chosen(place_of(value)) for value in values)
    return is_moved and bool(is_called or is_module(program, model))


def host_collectors(program: Program) -> Iterator[ast.Call]:
    """The factory of `out`, in `out[t] = result`, for a device tensor with a graph."""
    for target in filter(is_store, program.every(ast.Subscript)):
        value = assigned_value(program, target)
        results = program.values(value) if value else []
        if not any(has_graph(result) and is_chosen(place_of(result)) for result in results):
            continue
        for call in aliases(program, target.value):
            is_plain = isinstance(call, ast.Call) and program.called(call) in SIZED_FACTORIES
            if isinstance(call, ast.Call) and is_plain and is_on_host(program, call):
                yield from [call] if {k.arg for k in call.keywords} <= {"dtype"} else ()


def input_on_device(program: Program, node: ast.AST) -> ast.arg | None:
    """A parameter of the function around a node that always is, and stays, a device tensor."""
    scope = program.scope_of(node)
    for parameter in scope.args.args if isinstance(scope, FunctionNode) else ():
        values = [*program.values(parameter)]
        values += (v for store in stores(program, parameter) for v in program.values(store))
        if values and all(_is_device_tensor(value) for value in values):
            return parameter
    return None


def _is_device_tensor(value: Value) -> bool:
    if not isinstance(value, Tensor) or not value.is_certain or value.is_packed:
        return False
    return is_chosen(value.place) and device_roots(value.place) == value.place


def _operands_beside_the_device(program: Program) -> Iterator[tuple[ast.expr, list[Value]]]:
    """One side of each operator whose other side is a device tensor, with that side's values."""
    pairs = [(node.left, node.right) for node in program.every(ast.BinOp)]
    for test in program.every(ast.Compare):
        is_elementwise = not isinstance(test.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot)
        pairs += [(test.left, test.comparators[0])] if is_elementwise else []
    for operand, other in (*pairs, *map(reversed, pairs)):
        if (values := program.values(other)) and all(map(_is_device_tensor, values)):
            yield operand, values


def arrays_beside_the_device(program: Program) -> Iterator[ast.expr]:
    """The `array` of `tensor - array`. Beside a tensor with a graph, it can only be a scalar."""
    for operand, others in _operands_beside_the_device(program):
        if not any(map(has_graph, others)) and _is_array(program, operand):
            yield operand


def possible_scalars(program: Program) -> Iterator[ast.expr]:
    """The host tensors beside the device that are legal there only if they have no dimensions."""
    for operand, _ in _operands_beside_the_device(program):
        values = program.values(operand)
        tensors = [value for value in values if isinstance(value, Tensor) and value.is_certain]
        is_doubtful = any(t.rank is None and t.place and not device_roots(t.place) for t in tensors)
        if is_doubtful and tensors == values:
            yield operand


def _is_array(program: Program, node: ast.expr) -> bool:
    """An array, or the host tensor that numpy makes of a tensor."""
    return set(program.values(node)) == {ARRAY} or (
        is_unknown(program, node)
        and any(
            program.called(call).startswith("numpy.")
            and any(is_tensor(program, given) for given in call.args)
            for call in aliases(program, node)
            if isinstance(call, ast.Call)
        )
    )
