"""Whether new code may be compiled by TorchScript, which takes only a subset of Python."""

from __future__ import annotations

import ast

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.roles import SCRIPTING
from placefix.interpreter.values import is_device
from placefix.placement.visible import value_at
from placefix.semantic.nodes import attribute_name, root_of
from placefix.semantic.project import Project
from placefix.semantic.scopes import identifier, names_in


def is_scripted_near(project: Project, name: str) -> bool:
    """Whether a file that mentions this name compiles something."""
    return any(project.uses_member(file.path, *SCRIPTING) for file in project.files_with(name))


def script_objection(project: Project, snapshots: list[Snapshot], path: ast.expr) -> str | None:
    """Why a read would not compile, if another file scripts a function or model that gets there."""
    if attribute_name(path) == "parameters":
        lacked = "`parameters()`"
    elif snapshots and _is_a_new_global(snapshots[0], path):
        lacked = "global variables"
    else:
        return None
    callers = {call.function for one in snapshots for call in one.context.stack() if call.function}
    names = {one.owner.node.name if one.owner else one.name for one in callers}
    if any(is_scripted_near(project, name) for name in sorted(names)):
        return f"another file may compile it with TorchScript, which lacks {lacked}"
    return None


def _is_a_new_global(snapshot: Snapshot, path: ast.expr) -> bool:
    function, root = snapshot.function, identifier(root_of(path))
    if function is None or not is_device(value_at(snapshot, path)) or root in snapshot.variables:
        return False
    return root not in names_in(function.module.source.model, function.node)
