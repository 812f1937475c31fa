"""Reads attributes."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.choices import MOST_OPTIONS
from placefix.interpreter.definitions import (
    AUTOGRAD_CONTEXT,
    Class,
    Function,
    Member,
    Method,
    Namespace,
    Super,
)
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_all
from placefix.interpreter.objects import (
    Instance,
    Loader,
    Model,
    options_with,
)
from placefix.interpreter.operations import (
    branch_stores,
    evidence,
    inheritance,
    models,
    parts,
)
from placefix.interpreter.operations.escapes import (
    forget_attributes,
    hand_over,
    note_tensor_use,
    overridable,
)
from placefix.interpreter.operations.layers import layer_name
from placefix.interpreter.operations.modes import place_here
from placefix.interpreter.operations.weights import parameter_at
from placefix.interpreter.places import is_chosen, is_on_host
from placefix.interpreter.proofs import prove_tensor_or_array
from placefix.interpreter.values import (
    ARRAY,
    DTYPE,
    FALSE,
    HOST_TYPE,
    NUMBER,
    OPTIONAL_WEIGHT,
    SHAPE,
    SOME,
    WEIGHTS,
    Certainty,
    Choice,
    ComputedModule,
    Constant,
    Device,
    DeviceTest,
    Distribution,
    DTypeOf,
    External,
    Mapping,
    Other,
    Sequence,
    Tensor,
    Unknown,
    Value,
    external,
)
from placefix.semantic.nodes import in_order, receiver_of
from placefix.torchapi.layers import WITH_WEIGHTS
from placefix.torchapi.operations import TENSOR_ATTRIBUTES, tensors_lack

_DESCRIPTIONS: dict[str, Value] = {
    "shape": SHAPE,
    "dtype": DTYPE,
    "ndim": NUMBER,
    "is_cuda": DeviceTest(),
    "is_cpu": DeviceTest(),
    "requires_grad": NUMBER,
}
_PROPERTIES = frozenset({"property", "cached_property", "lazy_property"})


def read(frame: Frame, owner: Value, node: ast.Attribute) -> Value:
    name = node.attr
    match owner:
        case Instance():
            return read_known(frame, owner, name, node) or _missing(frame, owner, node)
        case External() | Namespace() if name == "__dict__":
            return Mapping({}, looked_up_in(owner))
        case ComputedModule():
            return _one_of_the_projects(frame, owner, name) or looked_up_in(owner)
        case External(package) if name == "torch" and package.startswith("torch."):
            return external(name)  # as in `torch.sparse.torch.eye`
        case External():
            return external(f"{owner.name}.{name}")
        case Unknown():
            return _from_unknown(frame, owner, node)
        case Tensor():
            return _from_tensor(frame, owner, name)
        case Namespace():
            return frame.machine.member(frame.context.module, owner, name) or Unknown()
        case Class() if name == "apply" and (forward := _autograd_forward(owner)):
            context = Instance(AUTOGRAD_CONTEXT) if frame.run.is_program else Unknown()
            return Method(context, name, forward)
        case Class():
            method = owner.method(name)
            is_bound = method and "classmethod" in method.decorators
            return Method(owner, name, method) if is_bound else owner.member(name) or Unknown()
        case Super(receiver, after):
            cls = receiver.cls if isinstance(receiver, Instance) else None
            member = (cls or after).member(name, after)
            return Method(receiver, name, member if isinstance(member, Function) else None)
        case Choice():
            each = (read(frame, option, node) for option in options_with(owner, name))
            return join_all(each) or Unknown()
        case Sequence(items, fields=fields) if items and name in fields:
            return parts.as_part(frame, items[fields.index(name)], node)
        case Sequence() if name in ("values", "indices", "solution"):
            return element_of(owner) or Unknown()
        case Distribution() if name in ("mean", "loc", "scale", "probs", "logits"):
            return Tensor(owner.place, owner.rank)
        case Device() if name == "type" and is_on_host(owner.place):
            return HOST_TYPE
        case Loader() if name == "dataset":
            if isinstance(owner.dataset, Unknown):
                owner.dataset.is_from_numpy = True
            return owner.dataset
        case _ if owner is ARRAY:
            return ARRAY if name == "T" else _DESCRIPTIONS.get(name) or Unknown()
    return Unknown()


def _one_of_the_projects(frame: Frame, module: ComputedModule, name: str) -> Value | None:
    """The classes or functions that `import_module("models." + kind).Net` may be."""
    if not frame.checks_a_program:
        return None
    found = frame.machine.namesakes(frame.context.module, module.prefix, name)
    are_definitions = all(isinstance(one, Class | Function) for one in found)
    return join_all(found) if are_definitions and len(found) <= MOST_OPTIONS else None


def _autograd_forward(cls: Class) -> Function | None:
    """What `apply` runs, if this is a `torch.autograd.Function` that takes a context."""
    takes_a_context = cls.kind.is_autograd_function and not cls.method("setup_context")
    return cls.method("forward") if takes_a_context else None


def expose(frame: Frame, owner: Instance, dictionary: ast.expr) -> None:
    """Any attribute may be moved through `__dict__`, unless that is only searched for a name."""
    if isinstance(owner, Model):
        (owner.history.copy_of or owner).history.is_exposed = True
    tests = (node for node in in_order(frame.statement) if isinstance(node, ast.Compare))
    if not any(dictionary in test.comparators for test in tests):
        for value in () if isinstance(owner, Model) else owner.attributes.values():
            if isinstance(value, Tensor):
                hand_over(frame, value)
        forget_attributes(frame, owner)
    if any(receiver_of(node, "update") is dictionary for node in in_order(frame.statement)):
        for name, value in [*owner.attributes.items()]:
            if (new := overridable(value)) is not value:
                owner.store(name, new, is_unconditional=False)


def looked_up_in(module: External | Namespace) -> Unknown:
    """A member with a computed name. If the module moves things, it may build anywhere."""
    if isinstance(module, External):
        return Unknown(is_looked_up=True, is_from_getattr=isinstance(module, ComputedModule))
    return Member(module=module, is_looked_up=not module.role.may_build_elsewhere)


def read_known(frame: Frame, owner: Instance, name: str, node: ast.expr) -> Value | None:
    """An attribute that the project's own code gives the object."""
    value = owner.attributes.get(name)
    if stored := branch_stores.latest(frame, owner, name):
        value = stored.value
    if value is None and isinstance(owner, Model) and isinstance(owner.contents, Mapping):
        value = owner.contents.items.get(name)
    if value is None and owner.cls is not None:
        member = owner.cls.member(name)
        if isinstance(member, Function):
            if "staticmethod" in member.decorators:
                return member
            method = Method(
                owner.cls if "classmethod" in member.decorators else owner, name, member
            )
            is_property = member.decorators & _PROPERTIES
            return frame.call(method, Arguments(node, [])) if is_property else method
        if not owner.is_generic:
            return member
        if value := inheritance.inherit(frame, owner, owner.cls, name):
            owner.attributes[name] = value
    if value not in WEIGHTS:
        return value
    weight = parameter_at(frame, place_here(frame, owner))
    if isinstance(owner, Model) and name in owner.registry.scalars and is_on_host(weight.place):
        weight.rank = 0
    if value is OPTIONAL_WEIGHT:
        weight.certainty, weight.alternative = Certainty.UNLESS_NONE, Other.NONE
    return weight


def _missing(frame: Frame, owner: Instance, node: ast.Attribute) -> Value:
    name = node.attr
    if name == "__dict__":
        expose(frame, owner, node)
    if isinstance(owner, Model):
        if name == "device" and (owner.cls is None or not owner.is_generic or owner.cls.kind.steps):
            return Device(owner.place)
        is_layer = layer_name(owner) in WITH_WEIGHTS if owner.cls else owner.has_weights
        stem = name if owner.cls else name.partition("_")[0]  # as in the `weight_hh` of a GRU
        if stem in ("weight", "bias") and is_layer:
            weight = parameter_at(frame, place_here(frame, owner))
            return weight if name == "weight" else weight.as_doubtful()
        if name in ("cpu", "to"):  # for someone else to call
            models.relocate(frame, owner, (), node)
        if name == "module" and owner.contents is not None:
            return owner.contents
        if name == "_modules" and isinstance(owner.contents, Sequence | Mapping):
            return Mapping({}, element_of(owner.contents) or Unknown())
        if name == "training":
            return NUMBER
        if owner.registry.has_computed_buffer_names and name[0] != "_" and _is_all_in_sight(owner):
            return Tensor(owner.place, SOME)
        if owner.registry.has_computed_buffer_names and is_chosen(owner.place):
            return Unknown(owner.place, held_by=owner.place, has_shape=True)
    asking = Arguments(node, [(Constant(name), None)])
    if known := frame.machine.libraries.call_method(frame, owner, "__getattr__", asking):
        return known
    value = owner.attributes[name] = inheritance.unknown_attribute(owner)
    value.first_read = frame.now()
    return value


def _is_all_in_sight(model: Model) -> bool:
    """Whether an attribute that nothing was seen to set can only be one of its buffers."""
    bases = model.cls.library_bases if model.cls else []
    is_plain = bases == ["torch.nn.Module"] and not model.is_generic and model.has_weights
    return is_plain and not model.nameless_attributes()


def _from_tensor(frame: Frame, tensor: Tensor, name: str) -> Value:
    note_tensor_use(tensor)
    if tensors_lack(name) and not tensor.is_packed:
        tensor.as_doubtful(tensor.alternative)  # an object with methods like a tensor's
        return Unknown()
    prove_tensor_or_array(tensor, frame.branch)
    match name:
        case "device":
            return Device(tensor.place)
        case "is_cuda" if is_on_host(tensor.place):
            frame.notes.tested_place = tensor.place
            return FALSE
        case "dtype":
            return DTypeOf(tensor)
        case "values" | "indices":
            return Tensor(tensor.place)
        case _ if name in TENSOR_ATTRIBUTES:
            has_graph = tensor.has_graph and name not in ("data", "grad")
            return Tensor(tensor.place, tensor.rank, has_graph=has_graph)
    return _DESCRIPTIONS.get(name) or Unknown()


def _from_unknown(frame: Frame, owner: Unknown, node: ast.Attribute) -> Value:
    name = node.attr
    if name not in _DESCRIPTIONS and name != "device":
        part = parts.part_of(frame, owner, f".{name}", is_item=name in ("T", "data"))
        evidence.note_part(frame, owner, part)
        return parts.as_part(frame, part, node)
    if name in ("shape", "ndim"):
        owner.note_shape(frame.branch)
    is_input = owner.has_shape and frame.takes_only_tensors
    if owner.is_tensor_or_none or is_input or name in ("is_cuda", "requires_grad"):
        prove_tensor_or_array(owner, frame.branch)
    if name == "device":
        return parts.part_of(frame, owner, ".device")
    return DTypeOf(owner) if name == "dtype" else _DESCRIPTIONS[name]
