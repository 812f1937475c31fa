"""Reads and writes attributes."""

from __future__ import annotations

import ast
from functools import partial
from itertools import takewhile

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Class, Function, Member, Method, Namespace, Super
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_all
from placefix.interpreter.objects import (
    Attribute,
    Instance,
    Loader,
    Model,
    Weights,
    is_with_weights,
    model_around,
    options_with,
    place_of,
)
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import (
    branch_stores,
    evidence,
    inheritance,
    meetings,
    models,
    parts,
)
from placefix.interpreter.operations.escapes import (
    forget_attributes,
    hand_over,
    keep_on_host,
    lose_sight_of,
    moved_unseen,
    note_gradient,
    note_kept,
    note_tensor_use,
)
from placefix.interpreter.operations.layers import layer_name
from placefix.interpreter.operations.modes import place_here
from placefix.interpreter.operations.weights import parameter_at
from placefix.interpreter.origins import through, was_sent_to_host
from placefix.interpreter.places import is_chosen, is_on_host, may_be_on_host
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
    TRUE,
    WEIGHT,
    WEIGHTS,
    Certainty,
    Choice,
    Constant,
    Device,
    DeviceTest,
    Distribution,
    DTypeOf,
    External,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    external,
    is_device,
    other_type,
)
from placefix.semantic.nodes import in_order
from placefix.semantic.scopes import is_private
from placefix.torchapi.layers import WITH_WEIGHTS
from placefix.torchapi.operations import TENSOR_ATTRIBUTES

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
        case External("<module>"):
            return looked_up_in(owner)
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
            return Method(Unknown(), name, forward)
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
            return owner.dataset
        case _ if owner is ARRAY:
            return ARRAY if name == "T" else _DESCRIPTIONS.get(name) or Unknown()
    return Unknown()


def _autograd_forward(cls: Class) -> Function | None:
    """What `apply` runs, if this is a `torch.autograd.Function` that takes a context."""
    is_function = any(base.startswith("torch.autograd.") for base in cls.library_bases)
    return cls.method("forward") if is_function and not cls.method("setup_context") else None


def expose(frame: Frame, owner: Instance, dictionary: ast.expr) -> None:
    """Any attribute may be moved through `__dict__`, unless that is only searched for a name."""
    if isinstance(owner, Model):
        (owner.history.copy_of or owner).history.is_exposed = True
    tests = (node for node in in_order(frame.statement) if isinstance(node, ast.Compare))
    if not any(dictionary in test.comparators for test in tests):
        forget_attributes(frame, owner)


def looked_up_in(module: External | Namespace) -> Unknown:
    """A member with a computed name. If the module moves things, it may build anywhere."""
    if isinstance(module, External):
        return Unknown(is_looked_up=True)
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
    return is_plain and not any(name.startswith("<") for name in model.attributes)


def _from_tensor(frame: Frame, tensor: Tensor, name: str) -> Value:
    prove_tensor_or_array(tensor, frame.branch)
    note_tensor_use(tensor)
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


def store(frame: Frame, owner: Value, name: str, value: Value, source: ast.expr | None) -> None:
    note_kept(frame, value)
    has_strays = frame.state.outputs and any(may_be_on_host(place_of(v)) for v in leaves(value))
    frame.state.model_changes += isinstance(owner, Model) or bool(has_strays)
    if isinstance(owner, Instance) and is_private(name) and not _is_in_class(frame):
        hand_over(frame, value)  # only code in a class means the attribute of that name
    elif isinstance(owner, Instance):
        _set_attribute(frame, owner, name, value, source)
    elif isinstance(owner, Distribution):
        owner.place = ()  # its tensors are being moved, or replaced, one by one
    elif isinstance(owner, Loader):
        owner.escapes = True  # a wrapper around it would take the store
        hand_over(frame, value)
    elif isinstance(owner, Class):
        owner.members[name] = value
    elif isinstance(owner, Namespace):
        owner.variables[name] = value
    elif isinstance(owner, Tensor) and name == "data":
        _replace_data(frame, owner, value, source)
    elif isinstance(owner, Tensor) and name == "requires_grad" and value is not FALSE:
        note_gradient(owner)
    elif (model := model_around(owner)) and isinstance(value, Model):
        models.graft(model, value)
    else:
        hand_over(frame, value)
        if isinstance(owner, Unknown):
            parts.replace_part(frame, owner, f".{name}", value)


def _set_attribute(
    frame: Frame, owner: Instance, name: str, value: Value, source: ast.expr | None
) -> None:
    getter, hook = owner.method(name), owner.method("__setattr__")
    if getter and getter.setter and source:
        frame.call(Method(owner, name, getter.setter), indirect(source, value))
    elif hook and hook.moves_things:
        _store_on_instance(frame, owner, name, moved_unseen(value), None)
    else:
        _store_on_instance(frame, owner, name, value, source)


def _is_in_class(frame: Frame) -> bool:
    function = frame.context.function
    return function is not None and bool(function.owner or function.closure)


def _store_on_instance(
    frame: Frame, owner: Instance, name: str, value: Value, source: ast.expr | None
) -> None:
    if isinstance(owner, Model):
        value = models.set_attribute(frame, owner, name, value, source)
        is_buffer = name in owner.registry.buffers or owner.registry.has_computed_buffer_names
        if is_buffer and isinstance(value, Placed) and not is_device(value):
            keep_on_host(value)  # until the model moves
            is_weight = isinstance(value, Tensor) and not models.comes_too_late(owner, value)
            owner.attributes[name] = WEIGHT if is_weight else Unknown()
            return
    if isinstance(value, Tensor | Distribution) and source is not None:
        value = _as_attribute(frame, owner, name, value, source)
    if source is not None and owner is frame.context.receiver and frame.caller is None:
        frame.notes.kept[name] = source, frame.statement
    old = owner.attributes.get(name)
    is_new = old is None and not owner.is_generic and not (owner.cls and owner.cls.member(name))
    frame.state.retypings += old is not None and _kind_of(old) != _kind_of(value)
    if old and old in WEIGHTS and isinstance(value, Placed):
        is_other_branch = frame.context.is_initialising and name not in owner.always_set
        value = value if is_other_branch else old  # a buffer stays one when it is assigned to
    elif frame.branch and not _is_always_built_with(frame, owner, value):
        if is_new and not frame.is_unconditional and isinstance(value, Tensor):
            value = value.at(value.place)
            value.first_read = frame.now()  # it exists only from here on
        value = branch_stores.store(frame, owner, name, value)
    owner.store(name, value, is_unconditional=frame.is_unconditional)


def _is_always_built_with(frame: Frame, owner: Instance, value: Value) -> bool:
    """Whether no path that builds it misses this store. A flag need hold only for this object."""
    own = takewhile(lambda one: one.context.receiver is owner, frame.stack())
    is_flag = value in (TRUE, FALSE)
    return (
        frame.context.is_building(owner)
        and frame.context.receiver is owner
        and all(one.is_decided if is_flag else one.is_unconditional for one in own)
    )


def _kind_of(value: Value) -> tuple[Other | None, bool]:
    return other_type(value), may_be_on_host(place_of(value))


def _replace_data(frame: Frame, tensor: Tensor, data: Value, source: ast.expr | None) -> None:
    """`t.data = t.data.to(device)` is the one way to move a tensor in place."""
    place = place_of(data)
    is_new_parameter = isinstance(data, Tensor) and data.is_parameter and not place
    has_left = not may_be_on_host(place) and not is_new_parameter
    is_by_accident = not was_sent_to_host(place)
    if (
        isinstance(data, Tensor)
        and is_on_host(place)
        and is_by_accident
        and is_chosen(tensor.place)
    ):
        meetings.record(frame, Contact.OPERAND, frame.statement, (data, source), (tensor, None))
    else:
        lose_sight_of(data)
        if source and may_be_on_host(place) and is_chosen(tensor.place):
            models.forget_moves(frame, source)  # it may be a parameter
            tensor.place = ()
    for root in tensor.place:
        if isinstance(root, Weights):
            # What a model does to its weights as it is built is over before any move.
            is_early = frame.is_in_model and frame.context.is_initialising
            is_late = bool(root.model.history.optimizers)  # for any move that comes in time
            root.model.history.is_patched |= not (is_early or is_late or is_with_weights(place))
            if has_left:
                lose_sight_of(root.model)
    if has_left:
        tensor.place = place


def _as_attribute(
    frame: Frame, owner: Instance, name: str, value: Tensor | Distribution, source: ast.expr
) -> Value:
    if not may_be_on_host(value.place) or is_with_weights(value.place):
        return value
    origin = frame.origin(partial(Attribute, owner=owner, name=name), source, name)
    origin.is_whole = isinstance(value, Tensor) and value.is_certain and is_on_host(value.place)
    origin.is_whole &= not (isinstance(value, Tensor) and value.is_parameter)
    if isinstance(value, Distribution):
        origin.distribution_arguments = value.tensor_arguments
    return value.at(through(origin, value.place))
