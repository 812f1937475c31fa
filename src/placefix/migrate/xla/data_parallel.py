"""Drop a `DataParallel` that is there only for several GPUs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import fold
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant
from placefix.training.program import Program

NAME = "data-parallel"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls("torch.nn.DataParallel", "torch.nn.parallel.DataParallel"):
        guards = (n for n in program.enclosing(call) if isinstance(n, ast.If | ast.IfExp))
        for test in (node for guard in guards for node in ast.walk(guard.test)):
            match test:
                case ast.Compare(count, [ast.Gt()], [one]) if constant(one) == 1:
                    if program.called(count) == "torch.cuda.device_count":
                        draft = Draft(program, spelling, call)
                        fold(draft, test, False)
                        yield draft.finding("`DataParallel` needs GPUs", "use the model itself")
