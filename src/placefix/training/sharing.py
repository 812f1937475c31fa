"""Where a layer may be given a parameter that another has already."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import attribute_name, constant, method_of
from placefix.semantic.scopes import is_receiver, loads, parameter_of, stores
from placefix.semantic.search import reachable
from placefix.training.program import Program
from placefix.training.tensors import is_module, is_parameter
from placefix.training.variables import definitions

PARAMETERS = ("weight", "bias")
_LOOKUPS = (*PARAMETERS, "_parameters", "parameters", "named_parameters", "get_parameter")
_PASS_ON = ("builtins.dict", "builtins.list", "builtins.zip", "builtins.enumerate", "builtins.next")


def sharing(program: Program) -> Iterator[ast.AST]:
    for statement in program.every(ast.Assign):
        match statement.targets[0]:
            case ast.Attribute(layer, name) if name in PARAMETERS and _may_be_layer(program, layer):
                is_shared = _is_shared(program, statement.value, by_any_name=True)
            case ast.Attribute(layer, name):
                is_layer = is_module(program, layer) or (
                    name in PARAMETERS and not is_receiver(program, layer)
                )
                is_shared = is_layer and _is_shared(program, statement.value, by_any_name=False)
            case ast.Subscript(ast.Attribute(_, "_parameters")):
                is_shared = _is_shared(program, statement.value, by_any_name=True)
            case _:
                is_shared = False
        if is_shared:
            yield statement
    for call, layer in _stores_by_name(program):
        if call.args and _is_shared(program, call.args[-1], _may_be_layer(program, layer)):
            yield call


def _stores_by_name(program: Program) -> Iterator[tuple[ast.Call, ast.expr]]:
    """`setattr(layer, name, value)` and its like, and the layer."""
    yield from ((call, call.args[0]) for call in program.calls("builtins.setattr") if call.args)
    yield from program.method_calls("register_parameter")
    for call, table in program.method_calls("update"):
        if isinstance(table, ast.Attribute) and table.attr == "_parameters":
            yield call, table.value


def _may_be_layer(program: Program, node: ast.expr) -> bool:
    """Whether it is a module, or was looked up by name."""
    return any(
        is_module(program, one) or method_of(one) == "get_submodule" or _is_getattr(program, one)
        for one in _sources(program, node)
    )


def _is_getattr(program: Program, node: ast.expr) -> bool:
    """`getattr(a, name)`, `reduce(getattr, path, a)` or `attrgetter(path)(a)`, for any name."""
    match node:
        case ast.Call(_, [_, name, *_]) if program.called(node) == "builtins.getattr":
            return constant(name) in (None, *PARAMETERS)
        case ast.Call(_, [function, *_]) if program.called(node) == "functools.reduce":
            return program.name_of(function) == "builtins.getattr"
    return isinstance(node, ast.Call) and program.called(node.func) == "operator.attrgetter"


def _is_shared(program: Program, value: ast.expr, by_any_name: bool) -> bool:
    """With `by_any_name`, an attribute that is looked up by a variable counts as a parameter."""
    for one in _sources(program, value):
        if attribute_name(one) in _LOOKUPS or (by_any_name and _is_getattr(program, one)):
            return True
    if isinstance(value, ast.Attribute):
        return is_parameter(program, value) and value.attr != "data"
    if not isinstance(value, ast.Name) or not is_parameter(program, value):
        return False
    holders = [use for use in loads(program, value) if assigned_to(program, use)]
    return len(holders) > 1 or parameter_of(program, value) is not None


def _sources(program: Program, value: ast.expr) -> Iterator[ast.expr]:
    """A value, and the variables, containers and methods that it is taken from as it is."""

    def earlier(node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Name():
                around = (n for store in stores(program, node) for n in program.enclosing(store))
                loops = (n for n in around if isinstance(n, ast.For | ast.comprehension))
                own = (
                    n.iter
                    for n in loops
                    if set(program.within(n.target)) & {*stores(program, node)}
                )
                return definitions(program, node) or list(own)
            case ast.Subscript(table):
                return [] if attribute_name(table) in PARAMETERS else [table]
            case ast.Call(_, given) if program.called(node) in _PASS_ON:
                return given
            case ast.Call(ast.Attribute(table, "items" | "values" | "get")):
                return [table]
            case ast.Call(ast.Attribute(_, name) as method) if name in _LOOKUPS:
                return [] if name in PARAMETERS else [method]
        return definitions(program, node) or []

    return reachable([value], earlier)
