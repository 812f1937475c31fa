"""Move the inputs that `DataParallel` or DDP moved to the GPU unasked."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.places import is_on_host
from placefix.interpreter.values import Tensor
from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.program import Program
from placefix.training.replicas import DATA_PARALLEL, DDP

NAME = "scattered-inputs"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.every(ast.Call) if program.calls(*DATA_PARALLEL, *DDP) else ():
        if program.kinds(call.func).isdisjoint((*DATA_PARALLEL, *DDP)):
            continue
        for given in (*call.args, *(option.value for option in call.keywords if option.arg)):
            values = program.values(given)
            if values and all(type(v) is Tensor and is_on_host(v.place) for v in values):
                draft = Draft(program, spelling, given)
                draft.append(given, f".to({draft.device()})")
                yield draft.finding("only the wrapper moved this, and only to a GPU", "move it")
