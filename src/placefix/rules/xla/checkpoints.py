"""Save through `xm.save` and load onto the CPU, so that files open anywhere."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.analysis.training.devices import files_with_a_device, is_device
from placefix.analysis.training.program import Program, argument, constant, method_of
from placefix.analysis.training.saving import (
    holds_module,
    is_used_in_place,
    may_hold_device_tensors,
)
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft, advice
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    files = files_with_a_device(program)
    for call in (call for call in program.calls("torch.save") if program.file_of(call) in files):
        if len(call.args) != 2 or call.keywords or holds_module(program, call.args[0]):
            yield advice(
                program,
                call,
                "this file will open only where torch_xla is installed",
                "save a `state_dict()` with `xm.save`",
            )
        elif may_hold_device_tensors(program, call.args[0]):
            draft = Draft(program, spelling, call)
            draft.replace(call.func, draft.spell("xm.save"))
            yield draft.finding("`torch.save` writes XLA tensors", "use `xm.save`")
    for call in program.calls("torch.load"):
        location, draft = argument(call, 1, "map_location"), Draft(program, spelling, call)
        if location is None:
            if program.file_of(call) in files and call.args and not is_used_in_place(program, call):
                draft.add_keyword(call, "map_location", draft.spell('"cpu"'))
        elif is_device(program, location) or constant(location) == "xla":
            draft.replace(location, draft.spell('"cpu"'))
            if (
                is_used_in_place(program, call)
                and method_of(program.parent[program.parent[call]]) != "to"
            ):
                draft.append(call, f".to({program.code(location)})")
        if draft.changes:
            yield draft.finding("`torch.load` cannot restore onto XLA", "load onto the CPU")
