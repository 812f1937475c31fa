"""Replace the process group by torch_xla's own collectives, or else run it on XLA's back end."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.replicas.collectives import rewrite_collective
from placefix.model.changes import AddImport
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, keyword
from placefix.training.launches import START, runs_before_launch
from placefix.training.program import Program
from placefix.training.replicas import (
    DIST,
    SPAWN,
    distributed_calls,
    files_that_place,
    is_only_launched,
    is_xla_group,
    nccl_settings,
)
from placefix.training.scripts import scripts, scripts_with

NAME = "process-group"
CONSEQUENCE = Consequence.CRASH

_ANSWERS = {
    "get_rank": "xr.global_ordinal()",
    "get_world_size": "xr.world_size()",
    "is_initialized": "xr.world_size() > 1",
}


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
        elif not is_xla_group(start) and files.isdisjoint(
            map(program.file_of, program.calls(SPAWN))  # one that is left is reported
        ):
            draft = Draft(program, spelling, start)
            _on_xla(draft, start)
            yield draft.finding("this process group does not know XLA", "use XLA's back end")


def _without_group(draft: Draft, call: ast.Call) -> bool:
    """Add the rewrite of one call to the draft; False if it has none."""
    program, statement = draft.program, draft.program.as_statement(call)
    name = program.called(call).removeprefix(DIST)
    if name == "is_available":
        return True
    if runs_before_launch(program, call):  # there, only the group can answer without the runtime
        return False
    if name in ("init_process_group", "destroy_process_group") and statement:
        draft.delete(statement)
    elif name in _ANSWERS and not call.args and not call.keywords:
        draft.replace(call, draft.spell(_ANSWERS[name], near=call))
    else:
        return rewrite_collective(draft, call)
    return True


def _on_xla(draft: Draft, start: ast.Call) -> None:
    """A setting that names the back end stays in use, so it is changed where it is set."""
    program, backend = draft.program, argument(start, 0, "backend")
    given = [draft.spell('"xla"'), draft.spell('init_method="xla://"')]
    if isinstance(backend, ast.Name | ast.Attribute) and (names := nccl_settings(program, start)):
        given[0] = program.code(backend)
        for name in names:
            draft.replace(name, draft.spell('"xla"', near=name))
    if timeout := keyword(start, "timeout"):
        given.append(program.code(timeout))
    draft.replace(start, f"{program.code(start.func)}({', '.join(given)})")
    draft.changes.append(AddImport(program.file_of(start), "torch_xla.distributed.xla_backend"))
