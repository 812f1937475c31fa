"""Tied weights, which a move to XLA separates."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.analysis.training.devices import is_device, moved_to
from placefix.analysis.training.program import Program, classes_of, start
from placefix.analysis.training.tensors import is_module
from placefix.analysis.training.work import optimizer_steps
from placefix.analysis.values import Instance, Weight

SWAP = "torch.__future__.set_swap_module_params_on_conversion"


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


def ties(program: Program) -> Iterator[Tie]:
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
            yield Tie(statement, "self" if is_own else target[0], (target[1], source[1]))


def module_moves(program: Program) -> Iterator[tuple[ast.Call, ast.expr]]:
    for call, receiver in program.method_calls("to"):
        device = moved_to(call)
        if device and is_device(program, device) and is_module(program, receiver):
            yield call, receiver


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


def keeps_parameters(program: Program, move: ast.Call) -> bool:
    """Whether the file has PyTorch move parameters in place, rather than make new ones."""
    return program.file_of(move) in map(program.file_of, program.calls(SWAP))


def round_trips(program: Program) -> Iterator[ast.Call]:
    """Where a module is taken to the CPU in mid-training, to be moved back afterwards."""
    steps = set(map(program.file_of, optimizer_steps(program)))
    moves = [move for move, _ in module_moves(program) if program.file_of(move) in steps]
    for call, receiver in program.method_calls("cpu", "to") if moves else ():
        is_repeated = any(isinstance(n, ast.For | ast.While) for n in program.enclosing(call))
        scope = program.scope_of(call)
        returns = (m for m in moves if program.scope_of(m) is scope)
        if (
            is_module(program, receiver)
            and not moved_to(call)
            and any(is_repeated or start(m) > start(call) for m in returns)
        ):
            yield call
