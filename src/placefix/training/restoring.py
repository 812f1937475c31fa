"""The parts of a loaded file that a program computes with, and so needs on the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import is_store, method_of
from placefix.semantic.scopes import loads
from placefix.semantic.search import reachable
from placefix.training.program import Program
from placefix.training.tensors import is_on_device, is_parameter, operation
from placefix.training.variables import receiving


def tables_used_on_device(program: Program, load: ast.Call) -> Iterator[ast.expr]:
    """Each `checkpoint["ema"]`, or else the whole file, whose items meet a device tensor."""
    holders = list(_holders(program, load))
    entries: list[ast.expr] = [
        entry
        for holder in holders
        if isinstance(entry := program.parent[holder], ast.Subscript)
        and isinstance(entry.slice, ast.Constant)
        and not is_store(entry)
    ]
    for table in entries or [load]:
        items = (item for holder in _holders(program, table) for item in _items(program, holder))
        inner = reachable(items, lambda node: [*_passed_on(program, node), *_items(program, node)])
        if any(_meets_the_device(program, item) for item in inner):
            yield table


def _holders(program: Program, value: ast.expr) -> Iterator[ast.expr]:
    return reachable([value], lambda node: _passed_on(program, node))


def _passed_on(program: Program, value: ast.expr) -> list[ast.expr]:
    """The reads of the variable, attribute or parameter that a value is given to."""
    found: list[ast.expr] = [u for one in receiving(program, value) for u in loads(program, one)]
    match target := assigned_to(program, value):
        case ast.Name():
            found += loads(program, target)
        case ast.Attribute(_, name):
            same = program.attributes(name)
            found += (use for use in same if program.class_of(use) is program.class_of(target))
    return found


def _items(program: Program, table: ast.expr) -> list[ast.expr]:
    match user := program.parent[table]:
        case ast.Subscript(whole) if whole is table:
            return [user]
        case ast.For(target, source) | ast.comprehension(target, source) if source is table:
            return [u for name in program.within(target, ast.Name) for u in loads(program, name)]
        case ast.Attribute(_, "items" | "values") if call := program.call_of(user):
            return _items(program, call)
        case ast.Call() if program.called(user) in ("builtins.zip", "builtins.enumerate"):
            return _items(program, user)
    return []


def _meets_the_device(program: Program, item: ast.expr) -> bool:
    user = program.parent[item]
    user = program.call_of(user) or user if isinstance(user, ast.Attribute) else user
    match user:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            operands: list[ast.expr] = [left, right]
        case ast.Call() if method_of(user) not in ("copy_", "to"):
            operands = operation(program, user)[1]
        case _:
            return False
    parts = (
        part for other in operands if other is not item for part in program.within(other, ast.expr)
    )
    return any(is_on_device(program, part) or is_parameter(program, part) for part in parts)
