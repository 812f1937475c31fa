"""Where a value comes from and where it goes, across the calls of a program."""

from __future__ import annotations

import ast

from placefix.interpreter.definitions import Namespace
from placefix.interpreter.objects import Instance
from placefix.interpreter.values import Unknown
from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_value, reaching, returned
from placefix.semantic.nodes import attribute_name, is_store, parts_of
from placefix.semantic.scopes import (
    loads,
    mentions,
    parameter_of,
    receiver_parameter,
    stores,
    variable_of,
)
from placefix.semantic.search import reachable
from placefix.semantic.signatures import bind
from placefix.training.program import Program

_UPDATES = ("update", "setdefault")


def is_shared(program: Program, name: ast.Name) -> bool:
    """Whether code outside the function or module body that owns the variable mentions it."""
    scope, _ = variable_of(program, name)
    if isinstance(scope, ast.ClassDef):
        return True
    if isinstance(scope, ast.Module) and is_imported(program, name):
        return True
    return any(program.scope_of(other) is not scope for other in mentions(program, name))


def is_imported(program: Program, name: ast.Name) -> bool:
    """Whether another file may reach this variable of a module."""
    return program.file_of(name).path in program.imported_paths


@remembered
def definitions(program: Program, node: ast.expr) -> list[ast.expr] | None:
    """The expressions that gave a name its value, or that a call returns; None if unknown."""
    found: list[ast.expr | None] = []
    if isinstance(node, ast.Name):
        for store in reaching(program, node):
            value, whole = assigned_value(program, store), program.parent[store]
            if not value and isinstance(whole, ast.Tuple):
                found += _returned_at(program, whole, store)
            else:
                found.append(value)
        if not found and (parameter := parameter_of(program, node)):
            function = program.scope_of(parameter)
            found += (passed(program, call, parameter) for call in program.callers(function))
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        found += (
            parts_of(whole).get(node.slice.value) for whole in _constructions(program, node.value)
        )
    for callee in program.callees(node):
        found += returned(program, callee)
    known = [value for value in found if value]
    return known if known and len(known) == len(found) else None


def aliases(program: Program, node: ast.expr) -> list[ast.expr]:
    """An expression, and those that its value was copied from through variables and arguments."""

    def copied_from(alias: ast.expr) -> list[ast.expr]:
        return (definitions(program, alias) or []) if isinstance(alias, ast.Name) else []

    return list(reachable([node], copied_from))


def _constructions(program: Program, node: ast.expr) -> list[ast.expr]:
    """The expressions that built a container, provided that nothing changes its items."""
    queue, found = [node], []
    for source in queue:
        if isinstance(source, ast.Name):
            users = (program.parent[use] for use in loads(program, source))
            if any(is_store(user) or attribute_name(user) in _UPDATES for user in users):
                return []
        earlier = definitions(program, source) if isinstance(source, ast.Name | ast.Call) else None
        queue += (one for one in earlier or () if one not in queue)
        found += [] if earlier else [source]
    return found


def ingredients(program: Program, name: ast.Name) -> list[ast.expr] | None:
    """Like `definitions`, but also for a variable that is updated in place."""
    statements = [(store, program.parent[store]) for store in stores(program, name)]
    if not any(isinstance(statement, ast.AugAssign) for _, statement in statements):
        return definitions(program, name)
    values = [
        s.value if isinstance(s, ast.AugAssign) else assigned_value(program, n)
        for n, s in statements
    ]
    return None if None in values or parameter_of(program, name) else [v for v in values if v]


def unpacked_from(program: Program, name: ast.Name) -> list[ast.expr]:
    """`f(x)`, for `a` after `a, b = f(x)`."""
    statements = (program.statement_of(store) for store in reaching(program, name))
    return [statement.value for statement in statements if isinstance(statement, ast.Assign)]


def _returned_at(program: Program, targets: ast.Tuple, target: ast.expr) -> list[ast.expr | None]:
    call, size = assigned_value(program, targets), len(targets.elts)
    results = definitions(program, call) if isinstance(call, ast.Call) else None
    return [
        result.elts[targets.elts.index(target)]
        if isinstance(result, ast.Tuple) and len(result.elts) == size
        else None
        for result in results or [targets.elts[0]]
    ]


def _arguments(
    program: Program, call: ast.Call, function: FunctionNode | ast.Lambda
) -> dict[ast.arg, ast.expr | None]:
    positional: list[ast.expr | None] = [None] if receiver_parameter(program, function) else []
    if not any(isinstance(given, ast.Starred) for given in call.args):
        positional += call.args
    return bind(function.args, positional, {k.arg: k.value for k in call.keywords if k.arg}).given


def passed(program: Program, call: ast.Call, parameter: ast.arg) -> ast.expr | None:
    """The argument that a call gives for a parameter of the function it calls."""
    function = program.scope_of(parameter)
    assert isinstance(function, FunctionNode | ast.Lambda)
    return _arguments(program, call, function).get(parameter)


def receiving(program: Program, value: ast.expr) -> list[ast.arg]:
    """The parameters of the project's own functions that an argument is passed to."""
    call = program.parent[value]
    call = program.parent[call] if isinstance(call, ast.keyword) else call
    if not isinstance(call, ast.Call):
        return []
    bound = (_arguments(program, call, function) for function in program.callees(call))
    return [parameter for given in bound for parameter in given if given[parameter] is value]


def has_known_callers(program: Program, function: FunctionNode) -> bool:
    """Whether the function is reached only by calls that are seen, and that reach no other."""
    callers = program.callers(function)
    if not callers or any(len(program.callees(call)) > 1 for call in callers):
        return False
    is_method = isinstance(program.parent[function], ast.ClassDef)
    references: list[ast.expr] = [*program.attributes(function.name)]
    for tree in program.trees.values():
        references += program.names(tree, function.name)
    for node in references:
        if (call := program.call_of(node)) and program.callees(call):
            continue
        if isinstance(node, ast.Name):
            if not is_method and variable_of(program, node).scope is program.tree_of(node):
                return False
            continue
        assert isinstance(node, ast.Attribute)
        for owner in program.values(node.value):
            may_have_it = isinstance(owner, Unknown) or (
                isinstance(owner, Instance) and bool(owner.cls)
            )
            if type(owner) is Namespace or (is_method and may_have_it):
                return False
    return True
