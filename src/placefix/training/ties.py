"""Tied weights, which a move to XLA separates."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.values import Instance, Weight
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import start
from placefix.semantic.scopes import loads, parameter_of
from placefix.training.parameters import module_moves
from placefix.training.program import Program, classes_of
from placefix.training.tensors import is_module
from placefix.training.work import reach


@dataclass(frozen=True)
class Tie:
    """`self.head.weight = self.embed.weight`, with each side's path from `self`."""

    statement: ast.Assign
    root: str
    paths: tuple[str, str]


def _split(node: ast.expr) -> tuple[str, str] | None:
    root = node
    while isinstance(root, ast.Attribute | ast.Subscript):
        root = root.value
    if not isinstance(root, ast.Name) or not isinstance(node, ast.Attribute):
        return None
    return root.id, ast.unparse(node).removeprefix(root.id)


@remembered
def ties(program: Program) -> list[Tie]:
    found = []
    for statement in program.every(ast.Assign):
        target, source = _split(statement.targets[0]), _split(statement.value)
        if not (target and source) or target[0] != source[0] or target == source:
            continue
        is_named = all(path.endswith((".weight", ".bias")) for _, path in (target, source))
        is_weight = is_named or Weight in map(type, program.values(statement.value))
        if is_weight and not target[1][1:].isidentifier():
            method = program.scope_of(statement)
            first = method.args.args[:1] if isinstance(method, ast.FunctionDef) else []
            is_own = program.class_of(statement) and [arg.arg for arg in first] == [target[0]]
            found.append(Tie(statement, "self" if is_own else target[0], (target[1], source[1])))
    return found


def paths_to(program: Program, tie: Tie, move: ast.Call, module: ast.expr) -> set[str]:
    """The paths from a moved module to the object whose weights were tied before the move."""
    owner = program.class_of(tie.statement)
    if tie.root != "self" or owner is None:
        is_earlier = program.scope_of(move) is program.scope_of(tie.statement)
        is_earlier &= start(tie.statement) < start(move)
        return {""} if is_earlier and ast.unparse(module) == tie.root else set()
    found = set()
    queue = [("", value) for value in program.values(module)]
    seen = set()
    for path, value in queue:
        if type(value) is Instance and value.is_module and value not in seen:
            seen.add(value)
            if any(cls.node is owner for cls in classes_of(value.cls)):
                found.add(path)
            queue += ((f"{path}.{name}", part) for name, part in value.attributes.items())
    return found


def other_ties(program: Program) -> Iterator[ast.Assign]:
    """Where a layer is given another's parameter, and no path from a moved model leads there."""
    followed = {
        tie.statement
        for tie in ties(program)
        if any(paths_to(program, tie, *move) for move in module_moves(program).items())
    }
    for statement in program.every(ast.Assign):
        target, scope = statement.targets[0], program.scope_of(statement)
        if statement in followed or not isinstance(target, ast.Attribute):
            continue
        is_run = isinstance(scope, ast.Module) or program.callers(scope)
        if is_run and is_module(program, target.value) and _is_shared(program, statement.value):
            yield statement


def _is_shared(program: Program, value: ast.expr) -> bool:
    is_parameter = any(
        type(known) is Weight or getattr(known, "is_parameter", False)
        for known in program.values(value)
    )
    if isinstance(value, ast.Attribute):
        return value.attr in ("weight", "bias") or (is_parameter and value.attr != "data")
    if not isinstance(value, ast.Name) or not is_parameter:
        return False
    holders = [use for use in loads(program, value) if assigned_to(program, use)]
    return len(holders) > 1 or parameter_of(program, value) is not None


def runs_after(program: Program, statement: ast.stmt, move: ast.Call) -> bool:
    """Whether the program ties the weights, or ties them again, once they have moved."""
    rest = program.rest_of(program.scope_of(move), move)
    is_constructor = getattr(program.scope_of(statement), "name", "") == "__init__"
    return not is_constructor and statement in reach(program, rest)
