"""Load onto the CPU what was loaded onto the device, where `torch.load` cannot put it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, receiver_of
from placefix.training.program import Program
from placefix.training.restoring import tables_used_on_device
from placefix.training.saving import is_used_in_place, may_name_the_device, sole_definition

NAME = "loading"
CONSEQUENCE = Consequence.CRASH

# The position of `map_location` in each.
_LOADERS = {
    "torch.load": 1,
    "torch.hub.load_state_dict_from_url": 2,
    "torch.utils.model_zoo.load_url": 2,
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*_LOADERS):
        location = argument(call, _LOADERS[program.called(call)], "map_location")
        if location and may_name_the_device(program, location):
            draft = Draft(program, spelling, call)
            draft.replace(location, draft.spell('"cpu"'))
            is_moved = receiver_of(program.parent[program.parent[call]], "to") is call
            if is_used_in_place(program, call) and not is_moved:
                is_mapping = isinstance(location, ast.Lambda | ast.Dict)
                draft.append(
                    call, f".to({draft.device() if is_mapping else program.code(location)})"
                )
            elif not move_tables(draft, call) and (spent := sole_definition(program, location)):
                draft.delete(spent)
            yield draft.finding(
                f"`{program.called(call)}` cannot restore onto XLA", "load onto the CPU"
            )


def move_tables(draft: Draft, load: ast.Call) -> bool:
    """Put back on the device the lists and dictionaries of tensors that are used there."""
    tables = list(tables_used_on_device(draft.program, load))
    for table in tables:
        start = "pytree.tree_map_only(torch.Tensor, lambda t: t.to({}), "
        draft.wrap(table, draft.spell(start, draft.device(table), near=table), ")")
    return bool(tables)
