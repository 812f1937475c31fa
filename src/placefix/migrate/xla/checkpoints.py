"""Save through `xm.save` and load onto the CPU, so that files open anywhere."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft, advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program
from placefix.training.saving import (
    holds_module,
    is_used_in_place,
    may_hold_device_tensors,
)

NAME = "checkpoints"
CONSEQUENCE = Consequence.NOTE


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    files = files_with_a_device(program)
    for call in (call for call in program.calls("torch.save") if program.file_of(call) in files):
        saved, file = argument(call, 0, "obj"), argument(call, 1, "f")
        is_plain = len(call.args) + len(call.keywords) == 2
        if not (saved and file and is_plain) or holds_module(program, saved):
            yield advice(
                program,
                call,
                "this file will open only where torch_xla is installed",
                "save a `state_dict()` with `xm.save`",
            )
        elif may_hold_device_tensors(program, saved):
            draft = Draft(program, spelling, call)
            if call.keywords:
                draft.keep(call, saved, draft.spell("xm.save("), f", {program.code(file)})")
            else:
                draft.replace(call.func, draft.spell("xm.save"))
            yield draft.finding("`torch.save` writes XLA tensors", "use `xm.save`")
    for call in program.calls("torch.load"):
        is_plain = len(call.args) == 1 and not argument(call, 1, "map_location")
        if is_plain and program.file_of(call) in files and not is_used_in_place(program, call):
            draft = Draft(program, spelling, call)
            draft.add_keyword(call, "map_location", draft.spell('"cpu"'))
            yield draft.finding("a file saved on a GPU needs one to load", "load onto the CPU")
