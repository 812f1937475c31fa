"""Load a checkpoint that was saved on a GPU, on a machine without one."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, method_of
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program

NAME = "checkpoints"
CONSEQUENCE = Consequence.CRASH

# Unlike a plain device, this leaves on the host what was saved there, such as random states.
_AS_SAVED = '{{"cuda:0": str(accelerator_or_cpu(0))}}'


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    restoring = {program.file_of(call) for call, _ in program.method_calls("load_state_dict")}
    for call in program.calls("torch.load"):
        is_plain = len(call.args) == 1 and all(option.arg for option in call.keywords)
        if not is_plain or argument(call, 1, "map_location") or spelling.may_stay(program, call):
            continue
        if program.file_of(call) in restoring | files_with_a_device(program):
            is_copied = method_of(program.parent[call]) == "load_state_dict"
            draft = Draft(program, spelling, call)
            draft.add_keyword(
                call, "map_location", draft.spell('"cpu"' if is_copied else _AS_SAVED)
            )
            yield draft.finding("a file saved on a GPU needs one to load", "say where to load it")
