"""The expressions of a file that come to share the memory of an array or a tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import attribute_name, is_store, method_of, start
from placefix.semantic.scopes import identifier, mentions, receiver_parameter, stores
from placefix.semantic.search import reachable
from placefix.semantic.signatures import passed_in
from placefix.torchapi.names import names
from placefix.torchapi.operation import Storage
from placefix.torchapi.operations import TENSOR_ATTRIBUTES, operation

_DEEPEST = 3  # containers within containers
_VIEW_ATTRIBUTES = TENSOR_ATTRIBUTES - {"grad"} | {"flat"}
_VIEW_METHODS = names("reshape ravel swapaxes numpy cpu")  # besides those that are always views
_VIEW_FUNCTIONS = names("from_numpy as_tensor", "torch.") | names(
    "asarray reshape ravel squeeze transpose expand_dims atleast_1d atleast_2d atleast_3d", "numpy."
)
_SAME_ITEMS = names("list tuple dict iter reversed sorted", "builtins.")
_PAIRS = names("enumerate zip", "builtins.")
_DISPLAYS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp)


class Alias(NamedTuple):
    node: ast.expr
    depth: int = 0  # of the lists, tuples and dicts around the memory


@remembered
def aliases(model: SemanticModel, node: ast.expr) -> list[Alias]:
    """Itself, its views, what holds one, and what gets one from a function of the same file."""

    def successors(alias: Alias) -> Iterator[Alias]:
        return (one for one in _successors(model, *alias) if one.depth <= _DEEPEST)

    return list(reachable([Alias(node)], successors))


def viewed(node: ast.expr) -> ast.expr:
    """The `a` of `a[2:]`, `a.T` and `a.reshape(-1)`."""
    match node:
        case ast.Subscript(whole):
            return viewed(whole)
        case ast.Attribute(whole, name) if name in _VIEW_ATTRIBUTES:
            return viewed(whole)
        case ast.Call(ast.Attribute(whole, method)) if _gives_a_view(method):
            return viewed(whole)
    return node


def is_held(tensor: ast.expr) -> bool:
    """Whether its memory is that of something with a name: `a.b[0]`, or `a.mul_(2)`."""
    match tensor:
        case ast.Attribute(whole) | ast.Subscript(whole):
            return is_held(whole)
        case ast.Call(ast.Attribute(whole, method)):
            return operation(method).storage is Storage.VIEW and is_held(whole)
    return isinstance(tensor, ast.Name)


def definitions_of(model: SemanticModel, call: ast.Call) -> list[ast.FunctionDef]:
    """The file's functions, or its methods, that have the name which the call uses."""
    if model.resolve_qualified_name(call.func):
        return []
    name, is_method = identifier(call.func) or method_of(call), bool(method_of(call))
    named = (one for one in model.every(ast.FunctionDef) if one.name == name)
    return [one for one in named if isinstance(model.scope_of(one), ast.ClassDef) == is_method]


def calls_of(model: SemanticModel, function: ast.FunctionDef) -> list[ast.Call]:
    """Those in the same file, by its name."""
    uses = (*model.names(model.tree_of(function), function.name), *model.attributes(function.name))
    calls = filter(None, map(model.call_of, uses))
    return [call for call in calls if function in definitions_of(model, call)]


def arguments_of(
    model: SemanticModel, call: ast.Call, function: ast.FunctionDef
) -> Iterator[tuple[ast.arg, ast.expr]]:
    has_receiver = receiver_parameter(model, function) is not None
    yield from passed_in(call, function.args, has_receiver=has_receiver).items()


def _gives_a_view(method: str) -> bool:
    found = operation(method)
    return method in _VIEW_METHODS or (found.storage is Storage.VIEW and not found.in_place)


def _successors(model: SemanticModel, node: ast.expr, depth: int) -> Iterator[Alias]:
    if is_store(node):
        return
    if target := assigned_to(model, node):
        yield from _bound_to(model, target, depth)
    match outer := model.parent[node]:
        case ast.Subscript(_, ast.Compare()):  # a mask, which copies
            pass
        case ast.Subscript(whole, key) if whole is node:
            yield Alias(outer, depth if isinstance(key, ast.Slice) else max(depth - 1, 0))
        case ast.Attribute():
            yield from _members(model, outer, depth)
        case ast.IfExp() | ast.BoolOp():
            yield Alias(outer, depth)
        case ast.For(target, items) | ast.comprehension(target, items) if items is node:
            yield from _bound_to(model, target, max(depth - 1, 0))
        case ast.Return() if isinstance(function := model.scope_of(node), ast.FunctionDef):
            yield from (Alias(call, depth) for call in calls_of(model, function))
        case ast.Call() if outer.func is not node:
            yield from _passed_to(model, outer, node, depth)
        case ast.keyword() if isinstance(call := model.parent[outer], ast.Call):
            yield from _passed_to(model, call, node, depth)
        case _ if isinstance(outer, _DISPLAYS) and not target:
            yield Alias(outer, depth + 1)


def _members(model: SemanticModel, member: ast.Attribute, depth: int) -> Iterator[Alias]:
    call = model.call_of(member)
    if depth == 0 and member.attr in _VIEW_ATTRIBUTES:
        yield Alias(member)
    elif call and depth == 0 and _gives_a_view(member.attr):
        yield Alias(call)
    elif call and depth and member.attr in ("values", "items"):
        yield Alias(call, depth + (member.attr == "items"))


def _passed_to(model: SemanticModel, call: ast.Call, node: ast.expr, depth: int) -> Iterator[Alias]:
    called = model.resolve_qualified_name(call.func)
    if called in (_SAME_ITEMS if depth else _VIEW_FUNCTIONS):
        yield Alias(call, depth)
    elif called in _PAIRS:
        yield Alias(call, max(depth, 1) + 1)
    elif isinstance(call.func, ast.Attribute) and call.func.attr == "append":
        yield from _held_by(model, call.func.value, depth + 1)
    for function in definitions_of(model, call):
        for parameter, given in arguments_of(model, call, function):
            uses = _uses_of_parameter(model, function, parameter) if given is node else ()
            yield from (Alias(use, depth) for use in uses)


def _uses_of_parameter(
    model: SemanticModel, function: ast.FunctionDef, parameter: ast.arg
) -> list[ast.Name]:
    """Up to an `image = image.copy()` that every call passes."""
    rebinding = (model.statement_of(one) for one in stores(model, parameter))
    ends = [one for one in rebinding if isinstance(one, ast.Assign) and one in function.body]
    uses = mentions(model, parameter)
    return [one for one in uses if not ends or start(model.statement_of(one)) <= start(ends[0])]


def _bound_to(model: SemanticModel, target: ast.expr, depth: int) -> Iterator[Alias]:
    match target:
        case ast.Name():
            uses = (one for one in mentions(model, target) if one is not target)
            yield from (Alias(one, depth) for one in uses if target in reaching(model, one))
        case ast.Tuple(parts) | ast.List(parts):
            yield from (one for part in parts for one in _bound_to(model, part, max(depth - 1, 0)))
        case ast.Subscript(_, key) if isinstance(key, ast.Slice | ast.Tuple):
            pass  # it is copied into an array
        case _:
            yield from _held_by(model, target, depth)


def _held_by(model: SemanticModel, holder: ast.expr, depth: int) -> Iterator[Alias]:
    if isinstance(holder, ast.Subscript):
        yield from _held_by(model, holder.value, depth + 1)
    elif isinstance(holder, ast.Name):
        yield from (Alias(one, depth) for one in mentions(model, holder))
    else:
        yield from (Alias(one, depth) for one in model.attributes(attribute_name(holder)))
