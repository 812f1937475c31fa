"""Meters: objects that keep running figures in attributes, which could as well be tensors."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from placefix.interpreter.objects import Instance
from placefix.interpreter.values import Value
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, assigned_value
from placefix.semantic.nodes import is_store, method_of, receiver_of
from placefix.semantic.scopes import identifier, is_receiver, loads, stores
from placefix.training.program import Program
from placefix.training.reads import around, is_shown, type_of
from placefix.training.sums import Addition, addition, is_number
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
            fed = receiver_of(call, method_of(call)) or call.func
            calls = program.callers(program.scope_of(parameter))
            feeds: Iterable[ast.expr] = filter(
                None, (passed(program, other, parameter) for other in calls)
            )
            return _meter(program, [*loads(program, parameter)], fed, _kind(program, value, feeds))
    match addition(program.statement_of(value)):
        case Addition(_, ast.Attribute(fed, name), term) if program.is_within(value, term):
            sums = ((addition(program.statement_of(n)), n) for n in program.attributes(name))
            feeds = (added.term for added, total in sums if added and added.total is total)
            return _meter(program, [value], fed, _kind(program, value, feeds))
    return None


def _kind(program: Program, value: ast.expr, feeds: Iterable[ast.expr]) -> Number | None:
    """One class may count hits here and average losses there."""
    own, kinds = type_of(program, value), {type_of(program, feed) for feed in feeds}
    return own if kinds <= {own} or (own == "float" and "integer" not in kinds) else None


def _own_attribute(program: Program, node: ast.AST | None) -> str | None:
    match node:
        case ast.Attribute(owner, name) if is_receiver(program, owner):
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
        if any(isinstance(n.op, ast.Div) for n in program.within(around(program, use), ast.BinOp)):
            ratios.add(name)
        if name not in figures:
            figures.add(name)
            flowing += (
                node
                for node in program.within(method, ast.Attribute)
                if _own_attribute(program, node) == name
                and not is_store(node)
                and _stored_in(program, node)
            )
    if (
        owner is None
        or _is_introspected(program, owner)
        or not _are_numbers(program, owner, figures)
    ):
        return None
    call_sites = {_call_site(value) for value in program.values(fed)}
    readers = []
    for node in program.attributes(*sorted(figures)):
        if node in flowing or not _is_data(program, node):
            continue
        values = program.values(node.value)
        verdicts = {is_instance(value, owner) for value in values}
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
    return value.call_site.node if isinstance(value, Instance) and value.call_site else None


def _is_data(program: Program, node: ast.Attribute) -> bool:
    """`meter.sum`, as opposed to `x.sum()` and `torch.sum`."""
    return isinstance(node.ctx, ast.Load) and not (
        program.call_of(node) or program.name_of(node.value)
    )


def is_instance(value: Value, owner: ast.ClassDef) -> bool | None:
    if not isinstance(value, Instance):
        return None
    return any(cls.node is owner for cls in (value.cls.lineage if value.cls else ()))


def _are_numbers(program: Program, owner: ast.ClassDef, figures: set[str]) -> bool:
    """Whether no figure is ever None, and no sum starts as another name for what is fed in."""
    written = [
        n for n in program.within(owner, ast.Attribute) if _own_attribute(program, n) in figures
    ]
    sums = {_own_attribute(program, n) for n in written if type(program.parent[n]) is ast.AugAssign}
    for node in written:
        value = assigned_value(program, node)
        if isinstance(value, ast.Constant) and not is_number(value):
            return False
        if isinstance(value, ast.Name) and _own_attribute(program, node) in sums:
            return False
    return True


@remembered
def _is_introspected(program: Program, owner: ast.ClassDef) -> bool:
    """Whether code reaches its attributes without naming them, as `vars` and `pickle` do."""
    tables = program.attributes("__dict__")
    for node in (*tables, *program.calls("builtins.vars", "builtins.getattr")):
        is_formatted = method_of(program.parent[program.parent[node]]) == "format"
        if program.is_within(node, owner) and not is_formatted:
            return True
    has_text = not {"__str__", "__repr__"}.isdisjoint(map(identifier, owner.body))
    for node in (*program.every(ast.Name), *program.every(ast.Attribute)):
        if not any(is_instance(value, owner) for value in program.values(node)):
            continue
        user = next(n for n in program.ancestors(node) if not isinstance(n, _HOLDERS))
        is_opened = user in tables and program.class_of(node) is not owner
        if is_shown(program, node):
            if not has_text and owner.decorator_list:
                return True
        elif is_opened or program.called(user).startswith(_LOOK_INSIDE):
            return True
    return False
