"""What the analysis knows of where a value is, and what it does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter import proofs
from placefix.interpreter.objects import place_of
from placefix.interpreter.places import device_roots, is_chosen
from placefix.interpreter.values import ARRAY, Tensor, Unknown, has_graph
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
    return is_module(program, model) and all(is_chosen(place_of(value)) for value in values)


def arrays_beside_the_device(program: Program) -> Iterator[ast.expr]:
    """The `array` of `tensor - array`. Beside a tensor with a graph, it can only be a scalar."""
    pairs = [(node.left, node.right) for node in program.every(ast.BinOp)]
    for test in program.every(ast.Compare):
        is_elementwise = not isinstance(test.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot)
        pairs += [(test.left, test.comparators[0])] if is_elementwise else []
    for array, tensor in (*pairs, *map(reversed, pairs)):
        values = program.values(tensor)
        is_away = all(isinstance(v, Tensor) and is_chosen(v.place) for v in values)
        if values and is_away and not any(map(has_graph, values)) and _is_array(program, array):
            yield array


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
