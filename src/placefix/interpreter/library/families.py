"""Which modules hold which, and so move together."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import keep_on_host, leaves
from placefix.interpreter.facts import LateMove
from placefix.interpreter.frames import CLOCK, Frame
from placefix.interpreter.library import unknown
from placefix.interpreter.places import (
    OriginKind,
    Place,
    device_roots,
    has_origins,
    is_chosen,
    origins_of,
)
from placefix.interpreter.python import classes
from placefix.interpreter.values import (
    NONE,
    WEIGHT,
    Constant,
    Instance,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

ANY_NAME = "*"  # stands for buffers whose names are computed


def adopt_contents(container: Instance) -> None:
    _adopt_all(container, container.contents or NONE)


def _adopt_all(parent: Instance, value: Value) -> None:
    for child in leaves(value):
        if type(child) is Instance and child.is_module and child is not parent:
            _own(parent, child)
        elif type(child) is Unknown and child.inside and has_origins(child.inside.place):
            graft(parent, child.inside)  # as in `self.body = vgg.features`


def _own(parent: Instance, child: Instance) -> None:
    child.owner, child.stored_as = parent, None
    owner: Instance | None = parent
    is_placed = is_chosen(child.place)  # by hand, so it says nothing about where its parent is
    while owner is not None and owner is not child:
        owner.has_weights |= child.has_weights and not is_placed
        owner.learns |= child.learns
        owner = owner.owner
    if owner is child:
        child.owner = None  # a module that refers back to its parent


def adopt(
    frame: Frame, parent: Instance, name: str, value: Value, source: ast.expr | None
) -> Value:
    """Assign to an attribute of a module, which registers modules and parameters."""
    if type(value) is Tensor and value.is_parameter:
        parent.has_weights = parent.learns = True
        parent.is_patched |= frame.receiver is not parent
        return WEIGHT
    if type(value) in (Sequence, Mapping):
        if source is not None:
            holder = frame.origin(OriginKind.ATTRIBUTE, source, name)
            holder.owner, holder.name, holder.is_whole = parent, name, False
            parent.plain_containers[name] = holder
        return value
    _adopt_all(parent, value)
    return value


def graft(model: Instance, layer: Instance) -> None:
    """Put a layer somewhere inside a library's model, as in `model.classifier[6] = layer`."""
    if layer is not model:
        model.attributes[f"<{id(layer)}>"] = layer
        _own(model, layer)


def mark_hidden_layers(parent: Instance) -> None:
    """Mark the layers that only a plain list or dict holds."""
    for name, holder in parent.plain_containers.items():
        for child in leaves(parent.attributes.get(name, NONE)):
            if type(child) is Instance and child.owner is None and has_origins(child.place):
                child.stored_as = holder


def family(module: Instance) -> list[Instance]:
    """The module and all that its `.to()` reaches."""
    members = [module]
    for member in members:
        for value in (*member.attributes.values(), member.contents or NONE):
            for child in leaves(value):
                is_registered = type(child) is Instance and child.owner is not None
                if is_registered and type(child) is Instance and child not in members:
                    members.append(child)
    return members


def relocate(frame: Frame, module: Instance, place: Place, arguments: Arguments) -> None:
    optimizers: list[Instance] = []
    was_idle = True
    for member in family(module):
        mark_hidden_layers(member)
        for origin in origins_of(member.place):
            if origin.owner is member:
                origin.moved = True
                was_idle &= not origin.partners
                optimizers += [o for o in member.optimizers if o not in optimizers]
        if has_origins(member.place) or has_origins(place):
            member.moved_at = next(CLOCK)
        member.place = place
        if member.cls and classes.find_member(member.cls, "_apply"):
            unknown.forget_host_attributes(member)
        for value in member.attributes.values():
            if type(value) is Unknown:
                value.held_by = device_roots(place)
    if device_roots(place) and type(arguments.node) is ast.Call:
        frame.run.observations.late_moves += [
            LateMove(
                arguments.node,
                frame.snapshot(),
                place,
                module,
                was_idle,
                optimizer,
                optimizer.restored_in,
            )
            for optimizer in optimizers
        ]


def register(frame: Frame, module: Instance, arguments: Arguments) -> None:
    """`register_buffer`, `register_parameter` and `add_module`."""
    name, value = arguments.get(0, "name"), arguments.get(1, "tensor", "param", "module") or NONE
    children = [leaf for leaf in leaves(value) if type(leaf) is Instance]
    for child in children:
        graft(module, child)
    _adopt_all(module, value)
    if (children or getattr(value, "inside", None)) and type(module.contents) is Sequence:
        module.contents = Sequence(None, Unknown())
    keep_on_host(value)
    module.has_weights |= type(value) is Tensor and value.certain
    if type(name) is not Constant and not children:
        module.registered.add(ANY_NAME)
    if type(name) is Constant and type(name.value) is str:
        if frame.is_unconditional:
            module.always_set.add(name.value)
        module.registered.add(name.value)
        module.attributes[name.value] = (
            WEIGHT if type(value) is Tensor else value if children else Unknown()
        )
