"""Tied weights, which a move to XLA separates."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.objects import Model
from placefix.interpreter.values import WEIGHT, Tensor
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import same_code, start
from placefix.semantic.scopes import identifier, is_receiver, loads, parameter_of
from placefix.training.parameters import module_moves
from placefix.training.program import Program
from placefix.training.tensors import is_module
from placefix.training.work import reach

_PARAMETERS = ("weight", "bias")


@dataclass(frozen=True)
class Tie:
    """`self.head.weight = self.embed.weight`, in which the owner is `self`."""

    statement: ast.Assign
    owner: ast.Name
    paths: tuple[str, str]  # the code that follows the owner on each side


def _root(node: ast.expr) -> ast.expr:
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


@remembered
def ties(program: Program) -> list[Tie]:
    found = []
    for statement in program.every(ast.Assign):
        match statement:
            case ast.Assign([ast.Attribute(layer) as target, *_], ast.Attribute() as source):
                owner = _root(target)
                is_named = target.attr in _PARAMETERS and source.attr in _PARAMETERS
                is_weight = is_named or WEIGHT in program.values(source)
                is_inner = layer is not owner and same_code(owner, _root(source))
                if is_weight and is_inner and isinstance(owner, ast.Name):
                    left, right = (ast.unparse(s).removeprefix(owner.id) for s in (target, source))
                    found += [] if left == right else [Tie(statement, owner, (left, right))]
    return found


def paths_to(program: Program, tie: Tie, move: ast.Call, module: ast.expr) -> set[str]:
    """The paths from a moved module to the object whose weights were tied before the move."""
    if not is_receiver(program, tie.owner):
        is_near = program.scope_of(move) is program.scope_of(tie.statement)
        is_earlier = is_near and start(tie.statement) < start(move)
        return {""} if is_earlier and same_code(module, tie.owner) else set()
    cls = program.class_of(tie.statement)
    parts = submodules(program, module).items()
    return {
        path
        for part, path in parts
        if any(c.node is cls for c in (part.cls.lineage if part.cls else ()))
    }


def submodules(program: Program, module: ast.expr) -> dict[Model, str]:
    """A module and those that are its attributes, at any depth, each with its path."""
    found, queue = {}, [("", value) for value in program.values(module)]
    for path, value in queue:
        if isinstance(value, Model) and value not in found:
            found[value] = path
            queue += ((f"{path}.{name}", part) for name, part in value.attributes.items())
    return found


def always_holds(program: Program, tie: Tie) -> bool:
    scope = program.scope_of(tie.statement)
    is_run = identifier(scope) == "__init__" or not is_receiver(program, tie.owner)
    return is_run and not program.is_conditional(tie.statement, scope)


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
        known is WEIGHT or (type(known) is Tensor and known.is_parameter)
        for known in program.values(value)
    )
    if isinstance(value, ast.Attribute):
        return value.attr in _PARAMETERS or (is_parameter and value.attr != "data")
    if not isinstance(value, ast.Name) or not is_parameter:
        return False
    holders = [use for use in loads(program, value) if assigned_to(program, use)]
    return len(holders) > 1 or parameter_of(program, value) is not None


def runs_after(program: Program, statement: ast.stmt, move: ast.Call) -> bool:
    """Whether the program ties the weights, or ties them again, once they have moved."""
    rest = program.rest_of(program.scope_of(move), move)
    is_in_constructor = identifier(program.scope_of(statement)) == "__init__"
    return not is_in_constructor and statement in reach(program, rest)


def is_tied_after(program: Program, move: ast.Call, target: str, source: str) -> bool:
    """Whether `target = source`, or the reverse, already follows the move."""
    wanted = ast.parse(f"{target} = {source}\n{source} = {target}").body
    rest = program.rest_of(program.scope_of(move), move)
    return any(same_code(statement, tie) for statement in rest for tie in wanted)
