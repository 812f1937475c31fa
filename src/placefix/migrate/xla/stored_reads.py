"""Gather the per-step numbers of a comprehension or a buffer in one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.semantic.nodes import method_of, same_code
from placefix.training.loops import exits, step_loops
from placefix.training.program import Program
from placefix.training.reads import Read, reads, terms
from placefix.training.sums import Lifetime, lifetime
from placefix.training.work import Work

NAME = "stored-reads"
CONSEQUENCE = Consequence.SLOW

_TAKE_ALL = ("builtins.sum", "builtins.max", "builtins.min", "statistics.mean", "statistics.fmean")
_BUFFERS = {
    "torch.zeros": "torch.stack({}).float().cpu()",
    "torch.empty": "torch.stack({}).float().cpu()",
    "numpy.zeros": "torch.stack({}).cpu().double().numpy()",
    "numpy.empty": "torch.stack({}).cpu().double().numpy()",
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for node in program.every(ast.ListComp):
        match node, reads(program).get(node.elt):
            case ast.ListComp(_, [ast.comprehension(name, ast.Name() as kept, [])]), Read(
                _, tensor, "number"
            ):
                is_list = all(getattr(v, "is_list", False) for v in program.values(kept))
                if is_list and same_code(name, tensor) and method_of(node.elt) == "item":
                    draft = Draft(program, spelling, node)
                    draft.replace(
                        node, draft.spell("torch.stack({0}).view(-1).tolist() if {0} else []", kept)
                    )
                    yield draft.finding(
                        "each of these is a transfer", "stack them, and transfer once"
                    )
    for loop in step_loops(program):
        match loop.node:
            case ast.ListComp(item, [clause]) | ast.GeneratorExp(item, [clause]):
                if (
                    (loop.is_wrapped or loop.work & Work.SYNC)
                    and terms(program, item)
                    and not clause.ifs
                ):
                    yield from _comprehension(Draft(program, spelling, item), loop.node)
            case ast.For(index, ast.Call(ast.Name("range"), [count]), body):
                for statement in () if any(exits(program, loop.node)) else body:
                    match statement:
                        case ast.Assign([ast.Subscript(buffer, at)], item) if same_code(at, index):
                            life = lifetime(program, buffer, loop)
                            if life and life.region is loop.node and terms(program, item):
                                yield from _buffer(
                                    Draft(program, spelling, item), statement, life, count
                                )


def _comprehension(draft: Draft, node: ast.ListComp | ast.GeneratorExp) -> Iterator[Finding]:
    program, target = draft.program, assigned_to(draft.program, node)
    if isinstance(node, ast.GeneratorExp):
        call = program.parent[node]
        if (
            isinstance(call, ast.Call)
            and program.called(call) in _TAKE_ALL
            and call.args == [node]
            and not call.keywords
        ):
            items = program.code(node)[1:-1]
            draft.replace(call, f"{program.code(call.func)}([{items}])")  # and on from there
            yield _finding(draft)
        return
    leave_on_device(draft, node.elt, exact=False)
    if isinstance(target, ast.Name):
        code = draft.spell("{0} = torch.stack({0}).tolist() if {0} else []", target)
        draft.insert("after", program.statement_of(node), code)
    else:
        draft.wrap(node, draft.spell("torch.stack("), ").tolist()")
    yield _finding(draft)


def _buffer(draft: Draft, store: ast.Assign, life: Lifetime, count: ast.expr) -> Iterator[Finding]:
    """`losses = torch.zeros(n)`, filled by `losses[k] = ...` for each k in `range(n)`."""
    joined, name = _BUFFERS.get(draft.program.called(life.value)), life.first.id
    match life.value:
        case ast.Call(_, [size], []) if joined and same_code(size, count) and len(life.inside) == 1:
            draft.replace(life.value, "[]")
            draft.keep(store, store.value, f"{name}.append(", ")")
            leave_on_device(draft, store.value, exact=False)
            draft.insert("after", life.region, f"{name} = {draft.spell(joined, name)}")
            yield _finding(draft)


def _finding(draft: Draft) -> Finding:
    message = "this waits for the device at every step"
    return draft.finding(message, "collect tensors, and transfer them once")
