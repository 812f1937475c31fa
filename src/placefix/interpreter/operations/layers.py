"""Calls of models whose `forward` is a library's, and the methods that `nn.Module` gives all."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of
from placefix.interpreter.objects import Model, Product, models_in, place_of, revealed
from placefix.interpreter.observations import Contact
from placefix.interpreter.operations import (
    containers,
    evidence,
    handling,
    meetings,
    models,
    moves,
    registration,
    unknown,
)
from placefix.interpreter.operations.devices import default_gpu, indexed_gpu
from placefix.interpreter.operations.escapes import (
    hand_over_all,
    keep_on_host,
    lose_sight_of,
    moved_copy,
    note_registered,
)
from placefix.interpreter.operations.tensors import rank_of_loss
from placefix.interpreter.operations.unmoved import place_of_weights
from placefix.interpreter.operations.weights import (
    kind_of,
    listed_weights,
    meet_weights,
    weight_at,
)
from placefix.interpreter.origins import origins_in
from placefix.interpreter.places import Place, device_roots, is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.proofs import prove_tensor
from placefix.interpreter.values import (
    DTYPE,
    FALSE,
    NONE,
    SOME,
    TEXT,
    Choice,
    External,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
    is_device,
    widened,
)
from placefix.semantic.definitions import attributes_used
from placefix.torchapi import layers
from placefix.torchapi.names import names
from placefix.torchapi.operations import operation

_REGISTERS = names("register_buffer register_parameter add_module")
_HOOKS = names("register_forward_hook register_forward_pre_hook")
_OTHER_METHODS = names("state_dict load_state_dict zero_grad get_submodule")
_REACH_WEIGHTS = layers.LIST_TENSORS | layers.LIST_LAYERS | {"state_dict", "apply"}
_RUNS_A_PART = ("encode", "decode", "forward_", "extract_feat", "get_image_f", "get_text_f")
_METHODS = (
    layers.CHAINING_METHODS
    | layers.LIST_TENSORS
    | layers.LIST_LAYERS
    | _REGISTERS
    | _HOOKS
    | _OTHER_METHODS
)


def has_library_method(model: Model, name: str) -> bool:
    return (
        name in _METHODS
        or operation(name).moves
        or name in layers.REBUILD_BUFFERS
        or model.contents is not None
    )


def rebuilds_buffers(method: str, arguments: Arguments) -> bool:
    return method in layers.REBUILD_BUFFERS or (method == "to" and _casts(arguments))


def call_method(frame: Frame, model: Model, name: str, arguments: Arguments) -> Value:
    if rebuilds_buffers(name, arguments):
        handling.note_use_of_buffers(model)
    if (name == "apply" or name in layers.LIST_LAYERS) and frame.context.module.role.casts:
        handling.note_use_of_buffers(model)  # layer by layer, for all that can be told
    if operation(name).moves:
        moves.move_model(frame, model, name, arguments)
        return model
    if name in _REACH_WEIGHTS:
        handling.note_reading(frame, model)
    if name in layers.LIST_LAYERS and handling.replaces_weights(frame.statement):
        handling.note_patch(frame, model)
    match name:
        case "__init__":
            initialise(frame, model, arguments)
        case "apply" if isinstance(visit := arguments.get(0), Function):
            _apply(frame, model, visit, arguments.node)
            return model
        case _ if name in layers.CHAINING_METHODS:
            return model
        case "forward" | "generate":
            return call_layer(frame, model, arguments)
        case _ if name.startswith(_RUNS_A_PART) and model.has_weights and not model.contents:
            return Unknown(meet_weights(frame, model, arguments).place, SOME, is_output=True)
        case "load_state_dict" if arguments.get(2, "assign") not in (None, FALSE):
            if not any(is_chosen(place_of(one)) for one in leaves(arguments.get(0) or NONE)):
                models.relocate(frame, model, (), arguments.node)  # it keeps the given tensors
        case _ if name in layers.LIST_TENSORS:
            if name.endswith("buffers"):
                handling.note_use_of_buffers(model)
            return listed_weights(frame, place_of_weights(model), name)
        case "register_forward_pre_hook":
            model.pre_hooks += (arguments.get(0, "hook") or NONE,)
        case "register_forward_hook":
            model.hooks += (arguments.get(0, "hook") or NONE,)
        case "state_dict" if is_chosen(model.place) or is_on_host(model.place):
            return Mapping({}, Tensor(device_roots(model.place) or model.place, SOME))
        case _ if name in _REGISTERS:
            registration.register(frame, model, arguments)
        case "children" if listed := _listed_layers(model):
            return Sequence(listed, is_list=True)
        case _ if name in layers.LIST_LAYERS:
            part = _any_layer(model)
            return Sequence(None, Sequence([TEXT, part]) if name.startswith("named_") else part)
        case "get_submodule":
            return _any_layer(model)
        case _ if name in _OTHER_METHODS:
            pass
        case _ if isinstance(contents := model.contents, Sequence | Mapping):
            note_registered(Sequence([value for value, _ in arguments]))
            result = containers.call_method(frame, contents, name, arguments)
            models.adopt(model, contents)
            for layer in (one for value, _ in arguments for one in models_in(value)):
                if layer.parent is not model:  # one of more kinds than its items can list
                    models.graft(model, layer)
            return result
        case _ if not name.startswith(("save_", "named_", "flatten_", "resize_")):
            return unknown.call(frame, arguments, Unknown())
    return Unknown()


def _apply(frame: Frame, model: Model, visit: Function, call: ast.expr) -> None:
    if attributes_used(visit.node) & {"buffers", "named_buffers"}:
        handling.note_use_of_buffers(model)
    if replaces := handling.replaces_weights(visit.node):
        handling.note_patch(frame, model)
    if visit.moves_things or (replaces and frame.run.is_program):
        frame.call(visit, indirect(call, _any_layer(model)))


def _listed_layers(model: Model) -> list[Value]:
    """Those of a plain `nn.Sequential`, if all are known."""
    is_plain = model.cls is None and layer_name(model) == "Sequential"
    items = model.contents.items if is_plain and isinstance(model.contents, Sequence) else None
    return list(items) if items and all(isinstance(one, Model) for one in items) else []


def _any_layer(model: Model) -> Unknown:
    is_split = any(may_be_on_host(member.place) for member in model.family())
    held_by = () if is_split else device_roots(model.place)
    return Unknown(held_by=held_by, inside=None if model.cls else model, layer_of=model)


def _casts(arguments: Arguments) -> bool:
    """Whether a `.to()` gives the weights another dtype or layout."""
    first = arguments.get(0) or NONE
    is_computed = isinstance(first, Unknown) and (first.is_looked_up or first.is_dtype)
    is_named = isinstance(first, External | Choice | Tensor) or widened(first) is DTYPE
    has_option = not arguments.keywords.keys().isdisjoint(("dtype", "memory_format"))
    return is_computed or is_named or has_option or len(arguments.positional) > 1


def layer_name(model: Model) -> str:
    """`Linear`, for that class of `torch.nn` and for the project's subclasses of it."""
    bases = model.cls.library_bases if model.cls else [model.kind]
    return next((base.rpartition(".")[2] for base in bases if base.startswith("torch.nn.")), "")


def initialise(frame: Frame, model: Model, arguments: Arguments) -> None:
    """The `__init__` of a library's class, for its own objects or for those of a subclass."""
    name, given = layer_name(model), [value for value, _ in arguments.positional]
    model.has_weights |= name in layers.WITH_WEIGHTS or model.has_unseen_layers
    model.registry.buffers.update(layers.BUFFERS.get(name, ()))
    if name in layers.PARALLEL_WRAPPERS:
        _wrap(frame, model, name, arguments)
        return
    if name not in layers.CONTAINERS:
        hand_over_all(frame, arguments)
        return
    is_dict = name.endswith("Dict")
    if name.startswith("Parameter"):
        keep_on_host(Sequence(given))
        note_registered(Sequence(given))
        model.has_weights = model.learns = True
        model.contents = Mapping({}, Unknown()) if is_dict else Sequence(None, Unknown())
    elif len(given) == 1 and isinstance(given[0], Mapping):
        model.contents = given[0]
    elif len(given) == 1 and name != "Sequential":
        model.contents = containers.to_list(frame, given[0], arguments.node)
    elif is_dict:
        model.contents = Mapping({})
    else:
        model.contents = listed = Sequence(given, is_list=True)
        for spread in arguments.spread:
            containers.extend(frame, listed, spread, arguments.node)
    members = (leaf for value, _ in arguments for leaf in leaves(value))
    lent = (one for one in members if isinstance(one, Unknown) and one.layer_of)
    frame.state.has_ties |= any(is_chosen(one.held_by) for one in lent)
    models.adopt(model, model.contents)


def _wrap(frame: Frame, wrapper: Model, name: str, arguments: Arguments) -> None:
    given = arguments.get(0, "module") or Unknown()
    if isinstance(given, Product):
        evidence.as_model(frame, given, "parameters", arguments)
    wrapper.contents, wrapped = revealed(given), models_in(given)
    if not wrapped:
        lose_sight_of(given)
    for inner in wrapped:
        inner.parent = wrapper
    place = wrapped[0].place if wrapped else place_of(given)
    gpu = (
        device_roots(place)
        or _first_of(frame, arguments)
        or default_gpu(frame, is_hard_coded=False)
    )
    # With one GPU, DataParallel moves the model itself; a condition may well ask for several.
    if name == "DataParallel" and frame.is_unconditional:
        models.relocate(frame, wrapper, gpu, arguments.node)
    has_ids = arguments.get(1, "device_ids") not in (None, NONE)
    if has_ids and name != "DataParallel":  # which refuses a model that is not there yet
        for inner in (one for one in wrapped if one.has_weights and may_be_on_host(one.place)):
            weights, there = (Tensor(inner.place, SOME), None), (Tensor(gpu, SOME), None)
            meetings.record(frame, Contact.WEIGHTS, arguments.node, weights, there)
    wrapper.place = gpu if has_ids or name == "DataParallel" else place


def _first_of(frame: Frame, arguments: Arguments) -> Place:
    """The GPU in `device_ids=[local_rank]`."""
    match arguments.operand(1, "device_ids"):
        case Sequence([index]), ast.List([node]):
            if is_device(index):
                return device_roots(place_of(index))
            return indexed_gpu(frame, "to", index, node)
    return ()


def _takes_tensors(layer: Model) -> bool:
    """Whether it is one of `torch.nn`'s plain layers, or a `Sequential` that starts with one."""
    name = layer_name(layer) if layer.cls is None else ""
    if name == "Sequential" and isinstance(layer.contents, Sequence | Mapping):
        return any(map(_takes_tensors, models_in(element_of(layer.contents))[:1]))
    return bool(name) and name not in layers.CONTAINERS | layers.RECURRENT


def _blocks_with_strays(layer: Model) -> Iterator[Model]:
    """Those in an `nn.Sequential(*blocks)` that keep a host tensor, which its move leaves there."""
    for block in models_in(element_of(layer.contents)) if type(layer.contents) is Sequence else ():
        kept = (value for member in block.family() for value in member.attributes.values())
        if is_chosen(block.place) and any(any(origins_in(value)) for value in kept):
            yield block


def _layers_in_order(layer: Model) -> list[Value]:
    match layer.contents:
        case Sequence(list(items)):
            return items
        case Mapping(named, None) if layer_name(layer) == "Sequential":
            return list(named.values())
    return []


def check_late_layers(frame: Frame, model: Model, call: ast.expr) -> None:
    """Adapters that a program wraps around its layers after the move, under computed names."""
    nameless = [one for value in model.nameless_attributes() for one in models_in(value)]
    for layer in (one for one in nameless if is_on_host(one.place)):
        site = layer.call_site and layer.call_site.snapshot
        wraps = any(isinstance(one, Unknown) and one.layer_of for one in layer.attributes.values())
        if site and site.time > model.history.moved_at and layer.parent is model and wraps:
            frame.call(layer, indirect(call, weight_at(frame, model.place)))


def call_layer(frame: Frame, layer: Model, arguments: Arguments) -> Value:
    node, name = arguments.node, layer_name(layer) if layer.cls is None else ""
    if name in layers.PARALLEL_WRAPPERS and layer.contents is not None:
        scattered = [moved_copy(value, layer.place) for value, _ in arguments.positional]
        output = frame.call(layer.contents, Arguments(node, [(one, None) for one in scattered]))
        is_unseen = isinstance(output, Unknown) and not output.place
        return Unknown(device_roots(layer.place), SOME, is_output=True) if is_unseen else output
    if children := _layers_in_order(layer):
        value: Value = NONE
        for child in children:
            value = frame.call(child, arguments)
            arguments = indirect(node, value)
        return value
    if name == "Identity":
        return arguments.get(0, "input") or Unknown()
    is_loss = name.endswith("Loss") or name in layers.WEIGHTED_LOSSES
    if is_loss and name != "CTCLoss" and len(arguments.positional) > 3:
        hand_over_all(frame, arguments)  # the program picks another of its losses for this call
        return Unknown()
    if _takes_tensors(layer):
        for value, _ in arguments.positional[: 2 if is_loss else 1]:
            prove_tensor(value, frame.branch)
    elif not name and layer.kind and not kind_of(frame, layer).takes_lists:  # a library's network
        prove_tensor(arguments.get(0) or NONE, frame.branch)
    if name == "CTCLoss":
        result = Tensor(place_of(arguments.get(0, "log_probs")))
    elif layer.has_weights or not name or layer.contents is not None:
        is_librarys = layer.cls is None or layer_name(layer) in layers.WITH_WEIGHTS
        result = meet_weights(frame, layer, arguments, is_librarys=is_librarys)
        for child in layer.attributes.values() if device_roots(layer.place) else ():
            if isinstance(child, Model) and may_be_on_host(child.place):
                frame.call(child, indirect(node, result))  # it was added after the move
        for block in _blocks_with_strays(layer) if frame.run.is_program else ():
            frame.call(block, indirect(node, weight_at(frame, result.place)))
    else:
        operands = meetings.tensors_among(arguments)
        result = meetings.combine(
            frame, node, operands, scalars_pass=name not in layers.STRICT_LOSSES
        )
    if is_loss:
        result.rank = rank_of_loss(layer.attributes.get("reduction"))
    if name in layers.RETURNS_A_PAIR:
        output, given = result.at(result.place), arguments.get(0)
        output.is_packed = isinstance(given, Tensor) and given.is_packed
        return Sequence([output, Sequence([result, result]) if name == "LSTM" else result])
    return result if layer.returns_tensor else Unknown(result.place, SOME, is_output=True)
