"""Drop a `DataParallel` that is there only for several GPUs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import is_guarded
from placefix.training.program import Program
from placefix.training.replicas import DATA_PARALLEL

NAME = "data-parallel"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*DATA_PARALLEL):
        for count in program.calls("torch.cuda.device_count"):
            match test := program.parent[count]:
                case ast.Compare(_, [ast.Gt()], [ast.Constant(1)]) | ast.Compare(
                    _, [ast.GtE()], [ast.Constant(2)]
                ) if is_guarded(program, call, test, True):
                    draft = Draft(program, spelling, call)
                    fold(draft, test, False)
                    yield draft.finding("`DataParallel` needs GPUs", "use the model itself")
