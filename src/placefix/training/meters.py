"""Meters: objects that keep running figures in attributes, which could as well be tensors."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from placefix.interpreter.values import Instance, Value
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, assigned_value
from placefix.semantic.nodes import in_order, method_of
from placefix.semantic.scopes import loads, stores
from placefix.training.program import Program, classes_of
from placefix.training.reads import around, is_shown, type_of
from placefix.training.sums import addition, is_number
from placefix.training.tensors import Number
from placefix.training.variables import passed, receiving

_HOLDERS = (ast.Dict, ast.List, ast.Tuple, ast.keyword)
_LOOK_INSIDE = ("builtins.vars", "builtins.repr", "dataclasses.", "pickle.", "json.", "torch")


@dataclass(frozen=True)
class Meter:
    kind: Number | None  # of what is fed in; None if that is not known, or not always the same
    ratios: frozenset[str]  # the figures that are floats even if what is fed in is not
    readers: list[ast.Attribute]  # where a figure is used, other than to compute another


def feeds_meter(program: Program, value: ast.expr) -> Meter | None:
    """The meter that a number goes into, as an argument or as a term, and nowhere else."""
    match receiving(program, value):
        case [parameter] if loads(program, parameter) and not stores(program, parameter):
            call = next(node for node in program.enclosing(value) if isinstance(node, ast.Call))
            fed = getattr(call.func, "value", call.func)
            calls = program.callers(program.scope_of(parameter))
            feeds = filter(None, (passed(program, other, parameter) for other in calls))
            return _meter(program, [*loads(program, parameter)], fed, _kind(program, value, feeds))
    added = addition(program.statement_of(value))
    if added and program.is_within(value, added.term) and isinstance(added.total, ast.Attribute):
        return _meter(
            program, [value], added.total.value, _kind(program, value, _terms(program, added.total))
        )
    return None


def _terms(program: Program, total: ast.Attribute) -> Iterator[ast.expr]:
    sums = (addition(program.statement_of(node)) for node in program.attributes(total.attr))
    return (
        added.term for added in sums if added and getattr(added.total, "attr", "") == total.attr
    )


def _kind(program: Program, value: ast.expr, feeds: Iterable[ast.expr]) -> Number | None:
    """One class may count hits here and average losses there."""
    own, kinds = type_of(program, value), {type_of(program, feed) for feed in feeds}
    return own if kinds <= {own} or (own == "float" and "integer" not in kinds) else None


def _own_attribute(program: Program, node: ast.AST | None) -> str | None:
    match node:
        case ast.Attribute(ast.Name("self"), name) if program.class_of(node):
            return name
    return None


def _stored_in(program: Program, use: ast.expr) -> str | None:
    """The attribute of `self` that arithmetic on this expression ends up in."""
    whole = around(program, use)
    parent = program.parent[whole]
    target = parent.target if isinstance(parent, ast.AugAssign) else assigned_to(program, whole)
    return _own_attribute(program, target)


def _meter(
    program: Program, flowing: list[ast.expr], fed: ast.expr, kind: Number | None
) -> Meter | None:
    owner, method = program.class_of(flowing[0]), program.scope_of(flowing[0])
    figures: set[str] = set()
    ratios: set[str] = set()
    for use in flowing:
        if (name := _stored_in(program, use)) is None:
            return None
        if any(isinstance(node, ast.Div) for node in ast.walk(around(program, use))):
            ratios.add(name)
        if name not in figures:
            figures.add(name)
            flowing += (
                node
                for node in in_order(method)
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
                if _own_attribute(program, node) == name and _stored_in(program, node)
            )
    if owner is None or _is_opened(program, owner) or not _are_numbers(program, owner, figures):
        return None
    if _is_shown_whole(program, owner):
        return None
    call_sites = {_call_site(value) for value in program.values(fed)}
    readers = []
    for node in program.attributes(*sorted(figures)):
        if node in flowing or not _is_data(program, node):
            continue
        values = program.values(node.value)
        verdicts = {_is_instance(value, owner) for value in values}
        if program.class_of(node) is owner and _own_attribute(program, node):
            readers.append(node)
        elif verdicts not in ({True}, {False}):
            return None  # it may or may not be this meter
        elif verdicts == {True} and (
            None in call_sites or call_sites & set(map(_call_site, values))
        ):
            readers.append(node)
    return Meter(kind, frozenset(ratios), readers)


def _call_site(value: Value) -> ast.Call | None:
    return value.call_site.node if type(value) is Instance and value.call_site else None


def _is_data(program: Program, node: ast.Attribute) -> bool:
    """`meter.sum`, as opposed to `x.sum()` and `torch.sum`."""
    is_called = getattr(program.parent[node], "func", None) is node
    return isinstance(node.ctx, ast.Load) and not is_called and not program.name_of(node.value)


def _is_instance(value: Value, owner: ast.ClassDef) -> bool | None:
    if type(value) is not Instance:
        return None
    return any(cls.node is owner for cls in classes_of(value.cls))


def _are_numbers(program: Program, owner: ast.ClassDef, figures: set[str]) -> bool:
    """Whether no figure is ever None, and no sum starts as another name for what is fed in."""
    written = [n for n in ast.walk(owner) if _own_attribute(program, n) in figures]
    sums = {_own_attribute(program, n) for n in written if type(program.parent[n]) is ast.AugAssign}
    for node in written:
        value = assigned_value(program, node) if isinstance(node, ast.expr) else None
        if isinstance(value, ast.Constant) and not is_number(value):
            return False
        if isinstance(value, ast.Name) and _own_attribute(program, node) in sums:
            return False
    return True


def _is_opened(program: Program, owner: ast.ClassDef) -> bool:
    """Whether its attributes are reached by name, other than to format them."""
    return any(
        method_of(program.parent[program.parent[node]]) != "format"
        for node in ast.walk(owner)
        if getattr(node, "attr", "") == "__dict__"
        or program.called(node) in ("builtins.vars", "builtins.getattr")
    )


@remembered
def _is_shown_whole(program: Program, owner: ast.ClassDef) -> bool:
    """Whether library code gets one of these objects: `asdict`, `pickle`, a generated `repr`."""
    methods = {getattr(node, "name", "") for node in owner.body}
    has_text = not methods.isdisjoint(("__str__", "__repr__"))
    for node in (*program.every(ast.Name), *program.every(ast.Attribute)):
        assert isinstance(node, ast.expr)
        if not any(_is_instance(value, owner) for value in program.values(node)):
            continue
        user = next(n for n in program.ancestors(node) if not isinstance(n, _HOLDERS))
        if is_shown(program, node):
            if not has_text and owner.decorator_list:
                return True
        elif (
            getattr(user, "attr", "") == "__dict__" and program.class_of(node) is not owner
        ) or program.called(user).startswith(_LOOK_INSIDE):
            return True
    return False
