"""Gather the per-step numbers of a comprehension or a buffer in one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.deferring import WAITS, leave_on_device
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_to
from placefix.training.collections import filled_buffers, lists_read_by_item
from placefix.training.loops import step_loops
from placefix.training.program import Program
from placefix.training.reads import terms
from placefix.training.work import Work

NAME = "stored-reads"
CONSEQUENCE = Consequence.SLOW

_HELP = "collect tensors, and transfer them once"
_TAKE_ALL = ("builtins.sum", "builtins.max", "builtins.min", "statistics.mean", "statistics.fmean")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for node, tensors in lists_read_by_item(program):
        draft = Draft(program, spelling, node)
        draft.replace(
            node, draft.spell("torch.stack({0}).view(-1).tolist() if {0} else []", tensors)
        )
        yield draft.finding("each of these is a transfer", "stack them, and transfer once")
    for loop in step_loops(program):
        match loop.node:
            case ast.ListComp(item, [clause]) | ast.GeneratorExp(item, [clause]):
                is_synced = loop.is_wrapped or loop.work & Work.SYNC
                if is_synced and terms(program, item) and not clause.ifs:
                    yield from _comprehension(Draft(program, spelling, item), loop.node)
        for store, buffer in filled_buffers(program, loop):
            draft, name = Draft(program, spelling, store.value), buffer.first.id
            is_array = program.called(buffer.value).startswith("numpy.")
            to_host = ".cpu().double().numpy()" if is_array else ".float().cpu()"
            draft.replace(buffer.value, "[]")
            draft.keep(store, store.value, f"{name}.append(", ")")
            leave_on_device(draft, store.value, exact=False)
            draft.insert(
                "after", buffer.region, draft.spell("{0} = torch.stack({0}){1}", name, to_host)
            )
            yield draft.finding(WAITS, _HELP)


def _comprehension(draft: Draft, node: ast.ListComp | ast.GeneratorExp) -> Iterator[Finding]:
    program = draft.program
    match node, program.parent[node], assigned_to(program, node):
        case ast.GeneratorExp(), ast.Call(function, [_], []) as call, _ if (
            program.called(call) in _TAKE_ALL
        ):
            # The next round sees a list.
            draft.replace(call, f"{program.code(function)}([{program.code(node)[1:-1]}])")
        case ast.ListComp(), _, ast.Name() as target:
            leave_on_device(draft, node.elt, exact=False)
            code = draft.spell("{0} = torch.stack({0}).tolist() if {0} else []", target)
            draft.insert("after", program.statement_of(node), code)
        case ast.ListComp(), _, _:
            leave_on_device(draft, node.elt, exact=False)
            draft.wrap(node, draft.spell("torch.stack("), ").tolist()")
    if draft.changes:
        yield draft.finding(WAITS, _HELP)
