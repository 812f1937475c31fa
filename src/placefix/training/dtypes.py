"""Whether two tensors have the same element type under autocast."""

from __future__ import annotations

import ast

from placefix.semantic.caching import inferred
from placefix.semantic.nodes import argument, constant, same_code
from placefix.torchapi.operation import DType
from placefix.torchapi.operations import operation as record_of
from placefix.training.precision import AUTOCASTS
from placefix.training.program import Program
from placefix.training.tensors import operation
from placefix.training.variables import definitions, unpacked_from

_CAST_BY_AUTOCAST = ("torch.nn.Linear", "torch.nn.Conv")


def uses_autocast(program: Program) -> bool:
    regions = [
        call
        for call in program.calls(*AUTOCASTS)
        if constant(argument(call, 0, "device_type")) != "cpu"
        and constant(argument(call, 2, "enabled")) is not False
    ]
    return bool(regions or any(program.uncalled(*AUTOCASTS)))


def has_type_of(program: Program, tensor: ast.expr, other: ast.expr) -> bool:
    given = _type_given_by(tensor)
    if given and same_code(given, other):
        return True
    source = _type_source(program, tensor)
    return source is not None and source == _type_source(program, other)


def _type_given_by(node: ast.expr) -> ast.expr | None:
    """`b`, in `a.type_as(b)` and `a.to(b.dtype)`."""
    match node:
        case ast.Call(ast.Attribute(_, "type_as"), [other]):
            return other
        case ast.Call(ast.Attribute(_, "to" | "type"), [ast.Attribute(other, "dtype")]):
            return other
    return None


@inferred(unknown=None)
def _type_source(program: Program, node: ast.expr) -> ast.AST | str | None:
    """The expression that decides its type, or "autocast" for the output of a layer that casts."""
    name, operands = operation(program, node)
    kinds = program.kinds(node.func) if isinstance(node, ast.Call) else set()
    if kinds and all(kind.startswith(_CAST_BY_AUTOCAST) for kind in kinds):
        return "autocast"
    if other := _type_given_by(node):
        sources = [other]
    elif name and record_of(name).dtype is DType.SAME:
        sources = operands[:1]
    elif isinstance(node, ast.Call) and program.called(node).startswith("einops."):
        sources = node.args[:1]
    elif isinstance(node, ast.Subscript):
        sources = [node.value]
    elif isinstance(node, ast.Name):
        sources = definitions(program, node) or unpacked_from(program, node)
    else:
        sources = []
    found = {_type_source(program, source) for source in sources} or {node}
    return found.pop() if len(found) == 1 else None
