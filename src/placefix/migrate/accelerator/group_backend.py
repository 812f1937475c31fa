"""Join processes with the back end that suits the device, in place of NCCL."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import operand
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.training.backends import runs_only_on_accelerators
from placefix.training.launches import START
from placefix.training.program import Program
from placefix.training.replicas import DDP, nccl_settings

NAME = "group-backend"
CONSEQUENCE = Consequence.CRASH

_BACKEND = "torch.distributed.get_default_backend_for_device(accelerator_or_cpu())"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for start in program.calls(START):
        for name in nccl_settings(program, start):
            if not spelling.may_stay(program, name):
                draft = Draft(program, spelling, name)
                draft.replace(name, draft.spell(_BACKEND))
                yield draft.finding("`nccl` is for CUDA", "ask for the device's own back end")
    for call in program.calls(*DDP):
        if runs_only_on_accelerators(program, call):
            continue
        for position, option in enumerate(("device_ids", "output_device"), 1):
            given = argument(call, position, option)
            if given and not isinstance(given, ast.IfExp | ast.Constant):
                draft = Draft(program, spelling, given)
                code = "{} if torch.accelerator.is_available() else None"
                draft.replace(given, draft.spell(code, operand(program, given)))
                yield draft.finding(f"DDP refuses `{option}` on the CPU", "leave it out there")
