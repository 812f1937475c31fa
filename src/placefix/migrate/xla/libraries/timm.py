"""Replace timm's loss scaler, and report its parts that need CUDA."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant
from placefix.training.program import Program

NAME = "timm"
CONSEQUENCE = Consequence.CRASH

_MIXUP = (
    "older versions of timm, such as 0.4.12, make the mixed labels on CUDA",
    "see that `mixup_target` of your timm takes its device from the labels",
)


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in (c for c in program.every(ast.Call) if program.called(c).startswith("timm.")):
        name = program.called_name(call)
        if name in ("NativeScaler", "ApexScaler"):
            draft = Draft(program, spelling, call)
            draft.replace(call, draft.spell("NoScaler()"))
            message = "this scaler costs a graph at every step, and reduces no gradients"
            yield draft.finding(message, "step without it")
        elif (
            name == "create_loader"
            and constant(argument(call, None, "use_prefetcher")) is not False
        ):
            way = "pass `use_prefetcher=False`, and move each batch in the loop"
            yield advice(program, call, "timm's prefetcher needs CUDA streams", way)
        elif name == "Mixup":
            yield advice(program, call, *_MIXUP)
        elif name == "CheckpointSaver":
            reason = "these files will open only where torch_xla is installed"
            yield advice(
                program, call, reason, 'load them with `map_location="cpu"`', Consequence.NOTE
            )
        elif name.startswith("ModelEma") and constant(argument(call, 2, "device")) == "cpu":
            reason = "an average on the CPU reads every weight from the device at each update"
            yield advice(program, call, reason, "keep it on the device", Consequence.SLOW)
