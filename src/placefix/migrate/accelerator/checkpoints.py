"""Load a checkpoint on a machine that lacks the device on which it was saved."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, attribute_name
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program
from placefix.training.saving import only_restores_state

NAME = "checkpoints"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    restoring = {program.file_of(call) for call, _ in program.method_calls("load_state_dict")}
    for call in program.calls("torch.load"):
        is_plain = len(call.args) == 1 and all(option.arg for option in call.keywords)
        if not is_plain or argument(call, 1, "map_location") or spelling.may_stay(program, call):
            continue
        is_from_the_host = attribute_name(program.parent[call]) == "numpy"
        file = program.file_of(call)
        if (file in restoring or file in files_with_a_device(program)) and not is_from_the_host:
            draft = Draft(program, spelling, call)
            if only_restores_state(program, call):
                location = draft.spell('"cpu"')
            else:  # a plain device would also move what belongs on the host, such as random states
                location = draft.helper("on_this_machine", call)
            draft.add_keyword(call, "map_location", location)
            yield draft.finding("a file saved on a GPU needs one to load", "say where to load it")
