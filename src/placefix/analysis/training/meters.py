"""Meters: objects that keep running figures in attributes, which could as well be tensors."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.analysis.training.program import Program, in_order, method_of, remembered
from placefix.analysis.training.reads import around
from placefix.analysis.training.sums import addition
from placefix.analysis.training.variables import assigned_to, loads, receiving, stores
from placefix.analysis.values import Class, Instance, Value


@dataclass(frozen=True)
class Meter:
    figures: frozenset[str]  # the attributes that would hold tensors
    readers: list[ast.Attribute]  # where one is used, other than to compute another


def feeds_meter(program: Program, value: ast.expr) -> Meter | None:
    """The meter that a number goes into, as an argument or as a term, and nowhere else."""
    match receiving(program, value):
        case [parameter]:
            return _fed_through(program, parameter)
    added = addition(program.statement_of(value))
    if added and program.is_within(value, added.term) and _own_attribute(program, added.total):
        return _meter(program, [value])
    return None


@remembered
def _fed_through(program: Program, parameter: ast.arg) -> Meter | None:
    uses: list[ast.expr] = [*loads(program, parameter)]
    return _meter(program, uses) if uses and not stores(program, parameter) else None


def _own_attribute(program: Program, node: ast.AST | None) -> str | None:
    match node:
        case ast.Attribute(ast.Name("self"), name) if program.class_of(node):
            return name
    return None


def _stored_in(program: Program, use: ast.expr) -> ast.expr | None:
    whole = around(program, use)
    parent = program.parent[whole]
    return parent.target if isinstance(parent, ast.AugAssign) else assigned_to(program, whole)


def _meter(program: Program, sources: list[ast.expr]) -> Meter | None:
    owner, method = program.class_of(sources[0]), program.scope_of(sources[0])
    figures: set[str] = set()
    flowing = list(sources)
    for use in flowing:
        name = _own_attribute(program, _stored_in(program, use))
        if name is None:
            return None
        if name not in figures:
            figures.add(name)
            flowing += (
                node
                for node in in_order(method)
                if isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Load)
                and _own_attribute(program, node) == name
                and _own_attribute(program, _stored_in(program, node))
            )
    if owner is None or _is_opened(program, owner):
        return None
    readers = []
    for node in program.every(ast.Attribute):
        is_method = isinstance(call := program.parent[node], ast.Call) and call.func is node
        if node.attr not in figures or is_method or program.name_of(node.value):
            continue
        if not isinstance(node.ctx, ast.Load) or node in flowing:
            continue
        verdicts = {_is_instance(value, owner) for value in program.values(node.value)}
        if program.class_of(node) is owner and _own_attribute(program, node):
            verdicts = {True}
        if verdicts == {True}:
            readers.append(node)
        elif verdicts != {False}:
            return None  # it may or may not be this meter
    return Meter(frozenset(figures), readers)


def _is_instance(value: Value, owner: ast.ClassDef) -> bool | None:
    if type(value) is not Instance:
        return None
    classes = [value.cls, *(value.cls.ancestry or [])] if value.cls else []
    return any(type(cls) is Class and cls.node is owner for cls in classes)


def _is_opened(program: Program, owner: ast.ClassDef) -> bool:
    """Whether its attributes are reached by name, other than to format them."""
    for node in ast.walk(owner):
        is_dict = isinstance(node, ast.Attribute) and node.attr == "__dict__"
        if is_dict or program.called(node) in ("builtins.vars", "builtins.getattr"):
            if method_of(program.parent[program.parent[node]]) != "format":
                return True
    return False
