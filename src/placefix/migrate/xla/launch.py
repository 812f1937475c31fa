"""Start replicas with `torch_xla.launch`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, keyword
from placefix.training.program import Program

NAME = "launch"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls("torch_xla.distributed.xla_multiprocessing.spawn"):
        if len(call.args) > 2 or keyword(call, "join") or keyword(call, "daemon"):
            continue
        draft = Draft(program, spelling, call)
        draft.replace(call.func, draft.spell("torch_xla.launch"))
        if count := keyword(call, "nprocs"):
            draft.remove_argument(call, count)
            if constant(count.value) == 1:
                draft.add_keyword(call, "debug_single_process", "True")
            elif not isinstance(count.value, ast.Constant):
                draft.add_keyword(call, "debug_single_process", f"{program.code(count.value)} == 1")
        yield draft.finding(
            "`spawn` accepts no number of processes but 1", "use `torch_xla.launch`"
        )
