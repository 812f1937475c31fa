"""Load onto the CPU what was loaded onto the device, where `torch.load` cannot put it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.analysis.training.program import Program, argument, method_of
from placefix.analysis.training.saving import is_used_in_place, may_name_the_device
from placefix.model.finding import Finding
from placefix.rules.porting.draft import Draft
from placefix.rules.porting.spelling import Spelling


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls("torch.load"):
        location = argument(call, 1, "map_location")
        if location and may_name_the_device(program, location):
            draft, parent = Draft(program, spelling, call), program.parent[call]
            draft.replace(location, draft.spell('"cpu"'))
            is_moved = (
                isinstance(parent, ast.Attribute) and method_of(program.parent[parent]) == "to"
            )
            if is_used_in_place(program, call) and not is_moved:
                draft.append(call, f".to({program.code(location)})")
            yield draft.finding("`torch.load` cannot restore onto XLA", "load onto the CPU")
