"""Replace the collectives that XLA's process group lacks, skips or gets wrong."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.training.program import Program
from placefix.training.replicas import DIST, files_in_an_xla_group, reduction_of

NAME = "collectives"
CONSEQUENCE = Consequence.WRONG

_REDUCTIONS = {"SUM": "SUM", "AVG": "SUM", "MAX": "MAX", "MIN": "MIN", "PRODUCT": "MUL"}
_FAULTS = {
    "all_reduce": "XLA's process group has no `ReduceOp.AVG`",
    "barrier": "the barrier of XLA's process group does not wait",
    "broadcast": "the broadcast of XLA's process group keeps a NaN that it should overwrite",
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for name, fault in _FAULTS.items():
        for call in program.calls(DIST + name):
            is_fine = name == "all_reduce" and reduction_of(program, call) != "AVG"
            if is_fine or program.file_of(call) not in files_in_an_xla_group(program):
                continue
            draft = Draft(program, spelling, call)
            if rewrite_collective(draft, call):
                yield draft.finding(fault, "use `xm.all_reduce`")
            elif name != "all_reduce":  # an average that is left is reported
                yield draft.finding(fault, "do this with `xm.all_reduce`, given your `groups`")


def rewrite_collective(draft: Draft, call: ast.Call) -> bool:
    """Spell a collective of all replicas without the process group; False if that is not known."""
    program = draft.program
    options = {option.arg for option in call.keywords if constant(option.value) is not False}
    tensor, statement = argument(call, 0, "tensor"), program.as_statement(call)
    if not statement or len(call.args) > 2:
        return False
    match program.called(call).removeprefix(DIST):
        case "barrier" if not call.args and options <= {"device_ids"}:
            draft.replace(call, draft.spell("wait_for_replicas()", near=call))
        case "broadcast" if tensor and options <= {"tensor", "src"}:
            source = argument(call, 1, "src") or "0"
            template = "broadcast_from({}, [{}])\ntorch_xla.sync()"
            draft.replace(statement, draft.spell(template, source, tensor, near=call))
        case "all_reduce" if tensor and options <= {"tensor", "op"}:
            if (kind := reduction_of(program, call)) not in _REDUCTIONS:
                return False
            before = draft.spell(f"xm.all_reduce(xm.REDUCE_{_REDUCTIONS[kind]}, [", near=call)
            after = "], scale=1 / xr.world_size())" if kind == "AVG" else "])"
            draft.keep(call, tensor, before, draft.spell(after, near=call))
        case _:
            return False
    return True
