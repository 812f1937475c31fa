"""What a piece of code reads, binds and calls. These need no index of the file around it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from functools import lru_cache

from placefix.model.changes import FunctionNode
from placefix.semantic.imports import statements_in
from placefix.semantic.nodes import (
    attribute_name,
    constant,
    in_order,
    is_store,
    parts_of,
    receiver_of,
    same_code,
)
from placefix.semantic.scopes import identifier


def names_read(root: ast.AST) -> list[str]:
    return [node.id for node in in_order(root) if isinstance(node, ast.Name) and not is_store(node)]


def names_bound(root: ast.AST) -> set[str]:
    bindings = (node for node in ast.walk(root) if is_store(node) or not isinstance(node, ast.Name))
    return set(filter(None, map(identifier, bindings)))


def names_tested(body: Iterable[ast.stmt]) -> set[str]:
    """The variables in the conditions of a block's `if` statements."""
    statements = statements_in(body, into_definitions=False)
    return {name for one in statements if isinstance(one, ast.If) for name in names_read(one.test)}


def may_end_early(loop_body: Iterable[ast.stmt]) -> bool:
    statements = statements_in(loop_body, into_definitions=False)
    return any(isinstance(one, ast.Break | ast.Return) for one in statements)


def attributes_assigned(body: Iterable[ast.stmt]) -> frozenset[str]:
    """The `b` of each `a.b = ...` and `a.b, c = ...` in a block."""
    statements = statements_in(body, into_definitions=False)
    targets = (
        target for one in statements if isinstance(one, ast.Assign) for target in one.targets
    )
    parts = (part for target in targets for part in parts_of(target).values())
    return frozenset(filter(None, map(attribute_name, parts)))


def is_changed_by(body: Sequence[ast.stmt], code: ast.AST) -> bool:
    """Whether a block assigns a variable or an attribute that the code reads."""
    is_rebound = any(not names_bound(one).isdisjoint(names_read(code)) for one in body)
    read = map(attribute_name, ast.walk(code))
    return is_rebound or not attributes_assigned(body).isdisjoint(read)


def changes_nothing(statement: ast.AST) -> bool:
    """`a = a`, or `a = a if b else a`."""
    match statement:
        case ast.Assign([target], ast.IfExp(_, one, other)):
            return same_code(target, one) and same_code(target, other)
        case ast.Assign([target], value):
            return same_code(target, value)
    return False


@lru_cache(maxsize=64)
def attributes_used(code: ast.AST) -> frozenset[str]:
    return frozenset(node.attr for node in ast.walk(code) if isinstance(node, ast.Attribute))


@lru_cache(maxsize=64)
def names_with(code: ast.AST, attribute: str) -> frozenset[str | None]:
    """The `x` of each `x.attribute`."""
    reads = (node for node in ast.walk(code) if isinstance(node, ast.Attribute))
    return frozenset(identifier(node.value) for node in reads if node.attr == attribute)


def only_reads(function: FunctionNode | ast.Lambda) -> bool:
    """Whether it has nothing but tests and returns, and calls no function by a bare name."""
    nodes = [node for node in ast.walk(function) if node is not function]
    docstrings = (one for one in nodes if isinstance(one, ast.Expr) and constant(one.value))
    statements = {one for one in nodes if isinstance(one, ast.stmt)}.difference(docstrings)
    has_calls = any(isinstance(one, ast.Call) and identifier(one.func) for one in nodes)
    return not has_calls and all(isinstance(one, ast.If | ast.Return) for one in statements)


@lru_cache(maxsize=64)
def receivers_in(code: ast.AST, method: str) -> tuple[ast.expr, ...]:
    """The `x` of each `x.method()`."""
    return tuple(filter(None, (receiver_of(node, method) for node in ast.walk(code))))


def is_generator(function: FunctionNode | ast.Lambda) -> bool:
    body = [] if isinstance(function, ast.Lambda) else function.body
    statements = statements_in(body, into_definitions=False)
    values = (one.value for one in statements if isinstance(one, ast.Expr | ast.Assign))
    return any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)


@lru_cache(maxsize=64)
def attributes_stored_later(cls: ast.ClassDef) -> frozenset[str]:
    """Those that methods other than `__init__` assign, or that a string names for `setattr`."""
    found = set()
    for member in cls.body:
        is_initialiser = identifier(member) == "__init__"
        idle = {
            one.targets[0]
            for one in ast.walk(member)
            if isinstance(one, ast.Assign) and changes_nothing(one)
        }
        for node in ast.walk(member):
            match node:
                case ast.Attribute(_, name, ast.Store()) if not is_initialiser and node not in idle:
                    found.add(name)
                case ast.Constant(str(name)):
                    found.add(name)
    return frozenset(found)


def attributes_only_updated(function: FunctionNode | ast.Lambda) -> set[str]:
    """Those of which each assignment in the function reads the old value."""
    updated, replaced = set[str](), set[str]()
    for statement in (one for one in ast.walk(function) if isinstance(one, ast.Assign)):
        value = statement.value
        sides = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
        for name in attributes_assigned([statement]):
            is_read = all(name in map(attribute_name, ast.walk(side)) for side in sides)
            (updated if is_read else replaced).add(name)
    return updated - replaced


def is_abstract(function: FunctionNode | ast.Lambda) -> bool:
    """Whether all that it does is to raise."""
    match function.body:
        case [ast.Raise()] | [ast.Expr(ast.Constant()), ast.Raise()]:
            return True
    return False
