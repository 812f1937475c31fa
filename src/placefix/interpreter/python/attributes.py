"""Reads and writes attributes."""

from __future__ import annotations

import ast

from placefix.interpreter import modules
from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import keep_on_host, note_tensor_use
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join, join_all
from placefix.interpreter.library import families, host, loaders, parts, unknown
from placefix.interpreter.places import (
    OriginKind,
    Symbol,
    derived_from,
    has_origins,
    is_on_host,
    origins_of,
)
from placefix.interpreter.proofs import prove_tensor, was_ever_a_tensor
from placefix.interpreter.python import classes, functions
from placefix.interpreter.values import (
    ARRAY,
    DTYPE,
    FALSE,
    HOST_TYPE,
    NUMBER,
    SHAPE,
    SOME,
    WEIGHT,
    Choice,
    Class,
    Device,
    Distribution,
    External,
    Function,
    Instance,
    Loader,
    Method,
    Namespace,
    Placed,
    Sequence,
    Super,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi.layers import WITH_WEIGHTS
from placefix.torchapi.operations import TENSOR_ATTRIBUTES

_DESCRIPTIONS: dict[str, Value] = {
    "shape": SHAPE,
    "dtype": DTYPE,
    "ndim": NUMBER,
    "is_cuda": NUMBER,
    "requires_grad": NUMBER,
}


def read(frame: Frame, owner: Value, node: ast.Attribute) -> Value:
    name = node.attr
    if type(owner) is Instance:
        return read_from_instance(frame, owner, name, node) or _missing(frame, owner, name)
    if type(owner) is External:
        found = owner.members.get(name)
        if found is None:
            found = owner.members[name] = modules.external(f"{owner.name}.{name}")
        return found
    if type(owner) is Unknown:
        return _read_from_opaque(frame, owner, node)
    if type(owner) is Tensor:
        return _read_from_tensor(frame, owner, node)
    if type(owner) is Namespace:
        return modules.member(frame.module, owner.module, name)
    if type(owner) is Class:
        member = classes.find_member(owner, name)
        is_bound = type(member) is Function and "classmethod" in member.decorators
        return (
            Method(owner, name, member)
            if type(member) is Function and is_bound
            else member or Unknown()
        )
    if type(owner) is Super:
        cls = owner.receiver.cls if type(owner.receiver) is Instance else owner.after
        member = classes.find_member(cls or owner.after, name, owner.after)
        return Method(owner.receiver, name, member if type(member) is Function else None)
    if type(owner) is Choice:
        return join_all(read(frame, option, node) for option in owner.options) or Unknown()
    if type(owner) is Sequence:
        if owner.items and name in owner.fields:
            return loaders.as_part(frame, owner.items[owner.fields.index(name)], node)
        if name in ("values", "indices", "solution"):
            return element_of(owner) or Unknown()
    if type(owner) is Distribution and name in ("mean", "loc", "scale", "probs", "logits"):
        return Tensor(owner.place, owner.rank)
    if type(owner) is Device and name == "type" and is_on_host(owner.place):
        return HOST_TYPE
    if type(owner) is Loader and name == "dataset":
        return owner.dataset
    if owner is ARRAY:
        return ARRAY if name == "T" else _DESCRIPTIONS.get(name) or Unknown()
    return Unknown()


def read_from_instance(frame: Frame, owner: Instance, name: str, node: ast.expr) -> Value | None:
    value = owner.attributes.get(name)
    if value is None and owner.cls is not None:
        member = classes.find_member(owner.cls, name)
        if type(member) is Function:
            if "staticmethod" in member.decorators:
                return member
            receiver = owner.cls if "classmethod" in member.decorators else owner
            method = Method(receiver, name, member)
            if member.decorators & {"property", "cached_property", "lazy_property"}:
                return functions.call(frame, method, Arguments(node, []))
            return method
        if not owner.is_generic:
            return member
        value = classes.inherit(frame, owner, name)
        if value is not None:
            owner.attributes[name] = value
    if value is WEIGHT:
        return Tensor(owner.place, SOME, has_graph=not frame.no_grad)
    return value


def unknown_attribute(owner: Instance) -> Unknown:
    """An attribute that may hold anything. If it is a module, it has moved with its owner."""
    value = Unknown(derived_from(owner.place) if owner.is_generic else ())
    if owner.is_module and not has_origins(owner.place):
        value.held_by = owner.place
    value.inside = owner if owner.is_module and owner.cls is None and owner.has_weights else None
    return value


def _is_a_layer(module: Instance) -> bool:
    if module.cls is None:
        return module.has_weights
    return any(
        base.rpartition(".")[2] in WITH_WEIGHTS for base in classes.library_bases(module.cls)
    )


def _missing(frame: Frame, owner: Instance, name: str) -> Value:
    if name == "__dict__":
        unknown.forget_host_attributes(owner)
    if name == "flat" and owner.kind == host.AXES:
        return owner
    if owner.is_module:
        if name == "device" and (owner.cls is None or not owner.is_generic):
            return Device(owner.place)
        if name in ("weight", "bias") and _is_a_layer(owner):
            weight = Tensor(owner.place, SOME, has_graph=not frame.no_grad)
            weight.certain = name == "weight"
            return weight
        if name == "module" and owner.contents is not None:
            return owner.contents
    value = owner.attributes[name] = unknown_attribute(owner)
    value.seen_in = frame.block, frame.statement
    return value


def _read_from_tensor(frame: Frame, tensor: Tensor, node: ast.Attribute) -> Value:
    name = node.attr
    if not tensor.certain:
        prove_tensor(tensor, frame.block)
    note_tensor_use(tensor)
    if name == "device":
        return Device(tensor.place)
    if name == "is_cuda" and is_on_host(tensor.place):
        return FALSE
    if name == "dtype":
        frame.dtype_source = tensor, node
    if name in TENSOR_ATTRIBUTES:
        return Tensor(tensor.place, tensor.rank, tensor.has_graph and name not in ("data", "grad"))
    if name in ("values", "indices"):
        return Tensor(tensor.place)
    return _DESCRIPTIONS.get(name) or Unknown()


def _read_from_opaque(frame: Frame, owner: Unknown, node: ast.Attribute) -> Value:
    name = node.attr
    if name in _DESCRIPTIONS or name == "device":
        if name in ("shape", "ndim"):
            owner.note_shape(frame.block)
        # numpy arrays have a shape too, but hardly in a model.
        is_in_model = owner.has_shape and frame.is_in_model
        if owner.tensor_or_none or is_in_model or name in ("is_cuda", "requires_grad"):
            prove_tensor(owner, frame.block)
        if name == "dtype":
            frame.dtype_source = owner, node
            return DTYPE
        if name != "device":
            return _DESCRIPTIONS[name]
        return parts.part_of(frame, owner, ".device", lambda: _device_of(owner))
    part = parts.part_of(frame, owner, f".{name}", is_item=name in ("T", "data"))
    return loaders.as_part(frame, part, node)


def _device_of(owner: Unknown) -> Device:
    if owner.place or owner.has_shape or owner.is_output or was_ever_a_tensor(owner):
        return Device(owner.place)
    setting = Symbol()  # such as `args.device`
    setting.chosen = True
    return Device((setting,))


def store(
    frame: Frame, owner: Value, target: ast.Attribute, value: Value, source: ast.expr | None
) -> None:
    name = target.attr
    if type(owner) is Instance:
        if owner.is_module:
            value = families.adopt(frame, owner, name, value, source)
        if owner.registered & {name, families.ANY_NAME} and isinstance(value, Placed):
            keep_on_host(value)  # until the module moves
            owner.attributes[name] = WEIGHT if type(value) is Tensor else Unknown()
            return
        if type(value) in (Tensor, Distribution) and source is not None:
            value = _as_attribute(frame, owner, name, value, source)
        if frame.is_unconditional:
            owner.always_set.add(name)
        old = owner.attributes.get(name)
        is_certain = old is None or not frame.block or type(old) is Unknown
        if old is WEIGHT and isinstance(value, Placed):
            return  # a buffer stays one when it is assigned to
        owner.attributes[name] = value if is_certain or old is None else join(old, value)
    elif type(owner) is Class:
        owner.members[name] = value
    elif type(owner) is Namespace:
        owner.module.variables[name] = value
    elif type(owner) is Tensor and name == "data":
        _replace_data(owner, value)
    elif type(owner) is Unknown and owner.inside and type(value) is Instance:
        families.graft(owner.inside, value)
    elif type(owner) is Unknown:
        unknown.lose_sight_of(value, frame.run.is_program)
        parts.replace_part(frame, owner, f".{name}", value)
    else:
        unknown.lose_sight_of(value, frame.run.is_program)


def _replace_data(tensor: Tensor, data: Value) -> None:
    """`t.data = t.data.to(device)` is the one way to move a tensor in place."""
    unknown.lose_sight_of(data)
    place = getattr(data, "place", ())
    for origin in origins_of(tensor.place):
        if origin.step is OriginKind.MODULE and origin.owner:
            origin.owner.is_patched = True
            if not has_origins(place):
                unknown.lose_sight_of(origin.owner)
    if not has_origins(place):
        tensor.place = place


def _as_attribute(
    frame: Frame, owner: Instance, name: str, value: Value, source: ast.expr
) -> Value:
    assert isinstance(value, Placed)
    if not any(origin.step is not OriginKind.MODULE for origin in origins_of(value.place)):
        return value
    stored = value.at(frame.passing(OriginKind.ATTRIBUTE, source, value.place, name))
    origin = origins_of(stored.place)[0]
    origin.owner, origin.name = owner, name
    origin.is_whole = type(value) is Tensor and value.certain and is_on_host(value.place)
    if type(value) is Distribution:
        origin.is_distribution, origin.tensor_arguments = True, value.tensor_arguments
    return stored
