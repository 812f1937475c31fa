"""From a position that a run reports, to the analysis's node and snapshot there."""

from __future__ import annotations

import ast

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.results import Interpretation
from placefix.interpreter.values import Constant, Device, Plain, Tensor
from placefix.semantic.conditions import is_none_test
from placefix.semantic.definitions import names_bound, names_read
from placefix.semantic.nodes import parse_expression, same_code
from placefix.semantic.scopes import COMPREHENSIONS
from placefix.semantic.signatures import defaults
from placefix.source.file import Span

_TYPE_TESTS = ("builtins.isinstance", "torch.is_tensor")


def locate(traced: Interpretation, span: Span) -> tuple[ast.expr | ast.stmt, Snapshot] | None:
    """The smallest expression that ends where the span does, and covers it."""
    module = next((one for one in traced.wanted if one.path == span.file.path), None)
    found: ast.expr | ast.stmt | None = None
    statement = None
    for node in ast.walk(module.source.tree) if module else ():  # outer nodes come first
        if isinstance(node, ast.expr | ast.stmt):
            own = span.file.span(node)
            if own.start <= span.start and span.end <= own.end:
                statement = node if isinstance(node, ast.stmt) else statement
                is_candidate = isinstance(node, ast.expr | ast.AugAssign)
                found = node if is_candidate and own.end == span.end else found
    snapshots = traced.trace.snapshots.get(statement) if statement else None
    return (found, snapshots[0]) if found and snapshots else None


def operands_of(node: ast.AST) -> list[ast.expr]:
    """The expressions whose values an operation is given, with list displays opened up."""
    match node:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            return [left, right]
        case ast.Compare(left=left, comparators=others):
            return [left, *others]
        case ast.Subscript(value=value, slice=index):
            parts = [value, index]
        case ast.Call(func=func, args=args, keywords=keywords):
            receiver = [func.value] if isinstance(func, ast.Attribute) else []
            parts = [*receiver, *args, *(keyword.value for keyword in keywords)]
        case _:
            return []
    opened = (part.elts if isinstance(part, ast.List | ast.Tuple) else [part] for part in parts)
    return [item for items in opened for item in items]


def may_be_other_than_tensor(snapshot: Snapshot, code: str) -> bool:
    """Whether the source shows that, on a path that did not run, this is None or a number."""
    node, function = parse_expression(code), snapshot.function
    if node is None:
        return True
    name = next(iter(names_read(node)), "")
    value = snapshot.variables.get(name)
    if isinstance(node, ast.Name) and isinstance(value, Constant | Plain):
        return True
    if isinstance(value, Tensor | Device) and not value.is_certain:
        return True
    if function is None:
        return False
    model = function.module.source.model
    tested = [one.left for one in model.within(function.node, ast.Compare) if is_none_test(one)]
    for call in model.within(function.node, ast.Call):
        tested += call.args[:1] if model.resolve_qualified_name(call.func) in _TYPE_TESTS else []
    return any(parameter.arg == name for parameter in defaults(function.node.args)) or any(
        same_code(one, node) or same_code(one, ast.Name(name, ast.Load())) for one in tested
    )


def is_loop_variable(snapshot: Snapshot, node: ast.expr) -> bool:
    around = snapshot.context.module.source.model.ancestors(node)
    loops: list[ast.For | ast.comprehension] = []
    for outer in around:
        loops += [outer] if isinstance(outer, ast.For) else []
        loops += outer.generators if isinstance(outer, COMPREHENSIONS) else []
    return isinstance(node, ast.Name) and any(node.id in names_bound(one.target) for one in loops)
