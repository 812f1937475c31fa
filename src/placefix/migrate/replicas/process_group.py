"""Replace the process group by torch_xla's own collectives, or else run it on XLA's back end."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.changes import AddImport
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, keyword
from placefix.training.program import Program
from placefix.training.replicas import (
    DIST,
    START,
    distributed_calls,
    files_that_place,
    is_only_launched,
)
from placefix.training.scripts import LAUNCHERS, scripts, scripts_with

NAME = "process-group"
CONSEQUENCE = Consequence.CRASH

_ANSWERS = {
    "barrier": "wait_for_replicas()",
    "get_rank": "xr.global_ordinal()",
    "get_world_size": "xr.world_size()",
    "is_initialized": "xr.world_size() > 1",
}
_REDUCTIONS = {"SUM": "SUM", "AVG": "SUM", "MAX": "MAX", "MIN": "MIN", "PRODUCT": "MUL"}
_SYNC = "\ntorch_xla.sync()"  # all replicas must run a collective, even if only one reads it


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for start in program.calls(START):
        if program.file_of(start) not in files_that_place(program):
            continue
        files = scripts_with(program, [start])
        draft = Draft(program, spelling, start)
        users = (used for used in scripts(program).values() if used <= files)
        if all(is_only_launched(program, used) for used in users) and all(
            _without_group(draft, call) for call in distributed_calls(program, files)
        ):
            yield draft.finding("launched replicas need no process group", "use torch_xla's own")
        elif constant(argument(start, 0, "backend")) != "xla":
            if any(program.file_of(c) in files for c in program.calls(LAUNCHERS[-1])):
                continue  # still `mp.spawn`, which is reported
            draft = Draft(program, spelling, start)
            timeout = keyword(start, "timeout")
            given = draft.spell('"xla", init_method="xla://"')
            given += f", {program.code(timeout)}" if timeout else ""
            draft.replace(start, f"{program.code(start.func)}({given})")
            backend = "torch_xla.distributed.xla_backend"
            draft.changes.append(AddImport(program.file_of(start), backend))
            yield draft.finding("this process group does not know XLA", "use XLA's back end")


def _without_group(draft: Draft, call: ast.Call) -> bool:
    """Add the rewrite of one call to the draft; False if it has none."""
    program, statement = draft.program, draft.program.as_statement(call)
    name = program.called(call).removeprefix(DIST)
    options = {option.arg for option in call.keywords if constant(option.value) is not False}
    if name in ("init_process_group", "destroy_process_group") and statement:
        draft.delete(statement)
    elif name in _ANSWERS and not call.args and options <= {"device_ids"}:
        draft.replace(call, draft.spell(_ANSWERS[name], near=call))
    elif name == "broadcast" and statement and len(call.args) in (1, 2) and options <= {"src"}:
        template = "xm.collective_broadcast([{}], {})" + _SYNC
        source = argument(call, 1, "src") or "0"
        draft.replace(statement, draft.spell(template, call.args[0], source, near=call))
    elif name == "all_reduce" and statement and len(call.args) in (1, 2) and options <= {"op"}:
        operation = argument(call, 1, "op")
        kind = program.name_of(operation).rpartition(".")[2] if operation else "SUM"
        if kind not in _REDUCTIONS:
            return False
        scale = ", scale=1 / xr.world_size()" if kind == "AVG" else ""
        template = f"xm.all_reduce(xm.REDUCE_{_REDUCTIONS[kind]}, [{{}}]{scale})" + _SYNC
        draft.replace(statement, draft.spell(template, call.args[0], near=call))
    else:
        return name == "is_available"
    return True
