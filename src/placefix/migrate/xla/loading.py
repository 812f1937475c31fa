"""Load onto the CPU what was loaded onto the device, where `torch.load` cannot put it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, method_of
from placefix.semantic.scopes import mentions
from placefix.training.program import Program
from placefix.training.saving import is_used_in_place, may_name_the_device
from placefix.training.variables import is_shared

NAME = "loading"
CONSEQUENCE = Consequence.CRASH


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
                is_mapping = isinstance(location, ast.Lambda | ast.Dict)
                draft.append(
                    call, f".to({draft.device() if is_mapping else program.code(location)})"
                )
            elif (spent := _only_holds(program, location)) is not None:
                draft.delete(spent)
            yield draft.finding("`torch.load` cannot restore onto XLA", "load onto the CPU")


def _only_holds(program: Program, location: ast.expr) -> ast.stmt | None:
    """The statement that names the device for this load and for nothing else."""
    if isinstance(location, ast.Name) and not is_shared(program, location):
        match mentions(program, location):
            case [store, _] if isinstance(assigned_value(program, store), ast.Constant | ast.Dict):
                statement = program.parent[store]
                if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
                    return statement
    return None
