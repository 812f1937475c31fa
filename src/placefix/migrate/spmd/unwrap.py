"""Drop `DataParallel`, unless the code uses its `.module` or saves keys with that prefix."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, same_code
from placefix.training.program import Program
from placefix.training.replicas import DATA_PARALLEL, replicated_files
from placefix.training.scripts import scripts_with

NAME = "unwrap"
CONSEQUENCE = Consequence.NOTE

_SEE_THE_WRAPPER = ("module", "state_dict", "load_state_dict", "named_parameters", "named_modules")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*DATA_PARALLEL):
        seeing = program.attributes(*_SEE_THE_WRAPPER)
        kept = scripts_with(program, seeing) | replicated_files(program)
        model, parent = argument(call, 0, "module"), program.parent[call]
        if model and program.file_of(call) not in kept:
            draft = Draft(program, spelling, call)
            if isinstance(parent, ast.Assign) and all(same_code(t, model) for t in parent.targets):
                draft.delete(parent)
            else:
                draft.keep(call, model)
            yield draft.finding("SPMD does the work of `DataParallel`", "use the model itself")
