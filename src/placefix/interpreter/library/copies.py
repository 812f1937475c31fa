"""`copy.deepcopy`, which is how target, teacher and averaged models are made."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import Path, map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.library import building, families
from placefix.interpreter.places import has_origins
from placefix.interpreter.values import CallSite, Instance, Placed, Unknown, Value


def deep_copy(frame: Frame, arguments: Arguments) -> Value:
    node, original = arguments.node, arguments.get(0)
    assert type(node) is ast.Call
    if type(original) is not Instance or not original.is_module:
        return original.at(original.place) if isinstance(original, Placed) else Unknown()
    members = families.family(original)
    copies = {old: Instance(old.kind, old.cls, CallSite(node, None)) for old in members}

    def copied(value: Value, _path: Path) -> Value:
        return copies.get(value, value) if type(value) is Instance else value

    for old, new in copies.items():
        new.is_module, new.is_generic, new.place = True, old.is_generic, old.place
        new.has_weights, new.learns = old.has_weights, old.learns
        new.owner = copies.get(old.owner) if old.owner else None
        new.attributes = {name: map_leaves(value, copied) for name, value in old.attributes.items()}
        new.contents = old.contents and map_leaves(old.contents, copied)
        if has_origins(old.place):
            building.start_on_host(frame, new)
    return copies[original]
