"""`ParallelLoader(...).per_device_loader(...)`, which is empty after one pass."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from placefix.interpreter.values import IterableWrapper
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import identifier
from placefix.semantic.search import reachable
from placefix.training.loops import PL
from placefix.training.program import Program
from placefix.training.variables import definitions
from placefix.training.work import reach


@dataclass(frozen=True)
class PerDeviceLoader:
    call: ast.Call  # of `per_device_loader`
    receiver: ast.expr
    parallel: ast.Call  # of `ParallelLoader`


def reused_loaders(program: Program) -> Iterator[PerDeviceLoader]:
    for call, receiver in program.method_calls("per_device_loader"):
        match [receiver] if isinstance(receiver, ast.Call) else definitions(program, receiver):
            case [ast.Call(_, [_, *_]) as made] if program.called(made) == f"{PL}.ParallelLoader":
                if call.args and _is_reused(program, call, made):
                    yield PerDeviceLoader(call, receiver, made)


def _is_reused(program: Program, call: ast.Call, parallel: ast.Call) -> bool:
    """Whether it is iterated more than once. `next` takes its batches one by one on purpose."""
    uses = (
        node
        for node, values in program.trace.values.items()
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not is_store(node)
        if any(type(value) is IterableWrapper and value.node is call for value in values)
    )
    users = {use: program.parent[use] for use in (call, *uses) if use in program}
    if "builtins.next" in map(program.called, users.values()):
        return False
    if isinstance(assigned_to(program, call), ast.Attribute):
        return identifier(program.scope_of(call)) == "__init__"
    passes = [
        use
        for use, user in users.items()
        if isinstance(user, ast.For | ast.comprehension | ast.Call | ast.keyword)
        and program.called(user) != "builtins.len"
    ]
    scopes = [program.scope_of(use) for use in passes if isinstance(use, ast.Name)]
    return len(set(scopes)) < len(scopes) or _repeats(program, passes, parallel)


def _repeats(program: Program, passes: Iterable[ast.AST], parallel: ast.Call) -> bool:
    """Whether a loop, here or in a caller, makes a pass again without making the loader anew."""

    def loop_body(node: ast.AST) -> list[ast.stmt]:
        bodies = (n.body for n in program.enclosing(node) if isinstance(n, ast.For | ast.While))
        return next((b for b in bodies if any(program.is_within(node, s) for s in b)), [])

    def callers(node: ast.AST) -> list[ast.Call]:
        scope = program.scope_of(node)
        is_settled = loop_body(node) or parallel in reach(program, program.children[scope])
        return [] if is_settled else program.callers(scope)

    bodies = map(loop_body, reachable(passes, callers))
    return any(body and parallel not in reach(program, body) for body in bodies)
