"""Drop a `DataParallel` that is there only for several GPUs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import answers, is_guarded
from placefix.training.program import Program
from placefix.training.replicas import DATA_PARALLEL

NAME = "data-parallel"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*DATA_PARALLEL):
        for count in program.calls("torch.cuda.device_count"):
            test = program.parent[count]
            match answers(program, count, (1, 2, 3)):
                case [one, two, three] if one != two == three and isinstance(test, ast.expr):
                    if is_guarded(program, call, test, two):
                        draft = Draft(program, spelling, call)
                        fold(draft, test, one)
                        yield draft.finding("`DataParallel` needs GPUs", "use the model itself")
