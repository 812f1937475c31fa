"""The expressions that a value may be a copy of, or an item of.

Unlike `variables.definitions`, this never gives up, and so may find too much: fields are matched
by their name, whatever object has them.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_value, reaching, returned
from placefix.semantic.nodes import argument, constant, is_store, method_of
from placefix.semantic.scopes import bindings, mentions, parameter_of, variable_of
from placefix.semantic.search import reachable
from placefix.semantic.signatures import defaults
from placefix.training.program import Program
from placefix.training.tensors import is_forward
from placefix.training.variables import definitions, passed
from placefix.training.whereabouts import is_tensor

_PASS_ON = ("builtins.list", "builtins.tuple", "itertools.chain", "torch.device")


@remembered
def provenance(program: Program, node: ast.expr) -> list[ast.expr]:
    """The expression itself, and all that it may come from, nearest first."""
    return list(reachable([node], lambda value: _sources(program, value)))


def beginnings(program: Program, node: ast.expr) -> list[ast.expr]:
    """The part of the provenance that comes from nothing else."""
    return [value for value in provenance(program, node) if not _sources(program, value)]


def option_name(option: ast.Call) -> str:
    """The attribute that an `add_argument` call gives the parsed arguments."""
    flags = [str(constant(flag)) for flag in option.args]
    flag = next((flag for flag in flags if flag.startswith("--")), "".join(flags[:1]))
    return str(constant(argument(option, None, "dest")) or flag.lstrip("-").replace("-", "_"))


@remembered
def _sources(program: Program, node: ast.expr) -> list[ast.expr]:
    return [source for source in _possible_sources(program, node) if source]


def _possible_sources(program: Program, node: ast.expr) -> Iterator[ast.expr | None]:
    match node:
        case ast.Name():
            yield from _values_of_variable(program, node)
        case ast.Attribute(owner) | ast.Subscript(owner) if is_tensor(program, owner):
            pass
        case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            yield from () if program.name_of(node) else _fields(program).get(name, ())
        case ast.Subscript(inner) | ast.Starred(inner) | ast.NamedExpr(_, inner):
            yield inner
        case ast.ListComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item):
            yield item
        case ast.List(items) | ast.Tuple(items) | ast.Dict(_, items) | ast.BoolOp(_, items):
            yield from items
        case ast.IfExp(_, body, orelse):
            yield from (body, orelse)
        case ast.BinOp(left, ast.Add(), right) if not is_tensor(program, node):
            yield from (left, right)
        case ast.Call(_, given) if program.called(node) in _PASS_ON:
            yield from given
        case ast.Call(ast.Attribute(table, "values"), []):
            yield table
        case ast.Call() if not is_forward(program, node):
            yield from (value for f in program.callees(node) for value in returned(program, f))


def _values_of_variable(program: Program, name: ast.Name) -> Iterator[ast.expr | None]:
    for use in mentions(program, name):
        match user := program.parent[use]:
            case ast.Attribute(_, "append" | "extend") if call := program.call_of(user):
                yield from call.args
            case ast.AugAssign(target, ast.Add(), ast.List() as added) if target is use:
                yield added
    if known := definitions(program, name):
        yield from known
        return
    for store in reaching(program, name):
        match program.parent[store]:
            case ast.For(_, items) | ast.comprehension(_, items):
                yield items
            case _:
                yield assigned_value(program, store)
    if parameter := parameter_of(program, name):
        callers = program.callers(program.scope_of(parameter))
        given = [passed(program, call, parameter) for call in callers]
        signature = program.parent[parameter]
        yield from given
        if isinstance(signature, ast.arguments) and not (given and all(given)):
            yield defaults(signature).get(parameter)
    for alias in bindings(program, variable_of(program, name)):
        if isinstance(alias, ast.alias) and not program.name_of(name):
            yield from _fields(program).get(alias.name, ())


@remembered
def _fields(program: Program) -> dict[str, list[ast.expr | None]]:
    """What is stored under each name: on objects, classes and modules, in tables and as options."""
    found = defaultdict(list)
    for attribute in filter(is_store, program.every(ast.Attribute)):
        found[attribute.attr].append(assigned_value(program, attribute))
    for name in filter(is_store, program.every(ast.Name)):
        if isinstance(program.scope_of(name), ast.ClassDef | ast.Module):
            found[name.id].append(assigned_value(program, name))
    for table in program.every(ast.Dict):
        for key, value in zip(table.keys, table.values, strict=True):
            found[str(constant(key))].append(value)
    for call in program.every(ast.Call):
        if method_of(call) == "add_argument":
            found[option_name(call)].append(argument(call, None, "default"))
        elif call.keywords and not (
            program.callees(call) or program.called(call).startswith("torch.")
        ):
            for option in call.keywords:
                found[str(option.arg)].append(option.value)
    return found
