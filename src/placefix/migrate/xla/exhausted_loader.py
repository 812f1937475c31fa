"""Replace a per-device loader, which is empty after one pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import IterableWrapper
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.scopes import loads
from placefix.training.loops import PL
from placefix.training.program import Program
from placefix.training.variables import definitions
from placefix.training.work import reach

NAME = "exhausted-loader"
CONSEQUENCE = Consequence.WRONG


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, receiver in program.method_calls("per_device_loader"):
        made = [receiver] if isinstance(receiver, ast.Call) else definitions(program, receiver)
        match made:
            case [ast.Call(_, [loader, *_]) as parallel] if call.args:
                if program.called(parallel) != f"{PL}.ParallelLoader":
                    continue
            case _:
                continue
        if not _is_reused(program, call, parallel):
            continue
        draft, device = Draft(program, spelling, call), program.code(call.args[0])
        options = "".join(f", {program.code(k)}" for k in parallel.keywords if k.arg != "devices")
        start = draft.spell("pl.MpDeviceLoader(")
        if parallel is receiver:
            draft.keep(call, loader, start, f", {device}{options})")
        else:
            draft.replace(call, f"{start}{program.code(loader)}, {device}{options})")
            if isinstance(receiver, ast.Name) and len(loads(program, receiver)) == 1:
                draft.delete(program.statement_of(parallel))
        yield draft.finding(
            "this loader is made once, and is empty from the second epoch on",
            "use `MpDeviceLoader`, which starts again on each pass",
        )


def _is_reused(program: Program, call: ast.Call, parallel: ast.Call) -> bool:
    """Whether it is gone through more than once. `next` takes its batches one by one on purpose."""
    uses = [
        node
        for kind in (ast.Name, ast.Attribute, ast.Subscript)
        for node in program.every(kind)
        if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", None), ast.Load)
        if any(
            type(value) is IterableWrapper and value.node is call for value in program.values(node)
        )
    ]
    users = {use: program.parent[use] for use in (call, *uses)}
    if any(program.called(user) == "builtins.next" for user in users.values()):
        return False
    if isinstance(assigned_to(program, call), ast.Attribute):
        return getattr(program.scope_of(call), "name", "") == "__init__"
    passes = [
        use
        for use, user in users.items()
        if isinstance(user, ast.For | ast.comprehension | ast.Call | ast.keyword)
        and program.called(user) != "builtins.len"
    ]
    scopes = [program.scope_of(use) for use in passes if isinstance(use, ast.Name)]
    return len(set(scopes)) < len(scopes) or any(_repeats(program, use, parallel) for use in passes)


def _repeats(program: Program, node: ast.AST, making: ast.Call, depth: int = 0) -> bool:
    """Whether a loop, here or in a caller, runs `node` again without making the loader anew."""
    for loop in program.enclosing(node):
        body = loop.body if isinstance(loop, ast.For | ast.While) else []
        if any(program.is_within(node, statement) for statement in body):
            return making not in reach(program, body)
    callers = program.callers(program.scope_of(node)) if depth < 4 else []
    is_made_here = making in reach(program, program.children[program.scope_of(node)])
    return not is_made_here and any(_repeats(program, c, making, depth + 1) for c in callers)
