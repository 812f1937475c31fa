"""Gather the per-step numbers of a comprehension or a buffer in one transfer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.loops import exits, step_loops
from placefix.analysis.training.program import Program, same_code
from placefix.analysis.training.reads import terms
from placefix.analysis.training.sums import lifetime
from placefix.analysis.training.variables import assigned_to
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling
from placefix.rules.xla.deferring import leave_on_device

_BUFFERS = {
    "torch.zeros": "torch.stack({}).float().cpu()",
    "torch.empty": "torch.stack({}).float().cpu()",
    "numpy.zeros": "torch.stack({}).cpu().double().numpy()",
    "numpy.empty": "torch.stack({}).cpu().double().numpy()",
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for loop in step_loops(program):
        match node := loop.node:
            case ast.ListComp(item, [clause]) | ast.GeneratorExp(item, [clause]):
                is_lazy = (
                    isinstance(node, ast.GeneratorExp)
                    and program.called(program.parent[node]) != "builtins.sum"
                )
                if loop.is_wrapped and terms(program, item) and not clause.ifs and not is_lazy:
                    draft = Draft(program, spelling, item)
                    leave_on_device(draft, item, exact=False)
                    target = assigned_to(program, node)
                    if isinstance(node, ast.ListComp) and isinstance(target, ast.Name):
                        code = draft.spell("{0} = torch.stack({0}).tolist() if {0} else []", target)
                        draft.insert("after", program.statement_of(node), code)
                    elif isinstance(node, ast.ListComp):
                        draft.wrap(node, draft.spell("torch.stack("), ").tolist()")
                    else:
                        draft.wrap(node, draft.spell("torch.stack(list("), ")).tolist()")
                    yield _finding(draft)
            case ast.For(index, ast.Call(ast.Name("range"), [count]), body):
                for statement in () if any(exits(program, node)) else body:
                    match statement:
                        case ast.Assign([ast.Subscript(buffer, at)], item) if same_code(at, index):
                            life = lifetime(program, buffer, loop)
                            if not life or len(life.inside) != 1 or life.region is not node:
                                continue
                            joined = _BUFFERS.get(program.called(life.value))
                            made = ast.unparse(life.value).partition("(")[2]
                            if joined and made == f"{ast.unparse(count)})" and terms(program, item):
                                draft, name = Draft(program, spelling, item), life.first.id
                                draft.replace(life.value, "[]")
                                draft.keep(statement, item, f"{name}.append(", ")")
                                leave_on_device(draft, item, exact=False)
                                draft.insert("after", node, f"{name} = {draft.spell(joined, name)}")
                                yield _finding(draft)


def _finding(draft: Draft) -> Finding:
    message = "this waits for the device at every step"
    return draft.finding(message, "collect tensors, and transfer them once")
