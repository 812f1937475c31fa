"""Evaluates a call, and sends it to whatever knows the callee."""

from __future__ import annotations

import ast
from contextlib import nullcontext
from functools import partial

from placefix.interpreter.arguments import Arguments, Partial, indirect
from placefix.interpreter.clues import Clue, Deed
from placefix.interpreter.definitions import Class, Function, Member, Method, Namespace, Super
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import or_unknown
from placefix.interpreter.objects import Instance, Loader, Model, Product, options_with, place_of
from placefix.interpreter.operations import (
    attributes,
    containers,
    distributions,
    evidence,
    layers,
    parts,
    tensors,
    unknown,
)
from placefix.interpreter.operations.devices import destination
from placefix.interpreter.operations.escapes import (
    all_moved_unseen,
    hand_over_all,
    is_models_input,
    keep_on_host,
    lose_sight_of,
)
from placefix.interpreter.operations.gradients import follow_backward
from placefix.interpreter.operations.host import ARRAY_TO_NUMBER
from placefix.interpreter.operations.iteration import item_of
from placefix.interpreter.operations.loaders import moved_batch
from placefix.interpreter.operations.tensors import only_tensors_have
from placefix.interpreter.places import device_roots, is_chosen
from placefix.interpreter.python import classes, functions
from placefix.interpreter.python.alternatives import (
    any_of,
    call_any_version,
    call_one_of,
    may_pair_up,
    overrides_of,
)
from placefix.interpreter.python.names import note_change
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SHAPE,
    TEXT,
    Choice,
    Device,
    DeviceTest,
    Distribution,
    External,
    IterableWrapper,
    Mapping,
    Placed,
    RecordType,
    Sequence,
    Tensor,
    Unknown,
    Value,
    widened,
)
from placefix.model.changes import FunctionNode
from placefix.semantic.caching import remembered
from placefix.semantic.flow import returned
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import attribute_name
from placefix.semantic.scopes import mentions
from placefix.semantic.signatures import named_parameters, positional_parameters
from placefix.torchapi.names import names

_ADDS_ITEMS = names("append extend insert add update setdefault")
_TEXT_TO_TEXT = names("format join lower upper strip")


def evaluate_call(frame: Frame, node: ast.Call) -> Value:
    func = node.func
    if not isinstance(func, ast.Attribute):
        return call(frame, frame.evaluate(func), _arguments(frame, node))
    receiver = frame.evaluate(func.value)
    if not isinstance(receiver, External | Namespace | Super):
        return _call_method(frame, receiver, func, _arguments(frame, node))
    return call(frame, _member(frame, receiver, func), _arguments(frame, node))


def _member(frame: Frame, owner: Value, node: ast.Attribute) -> Value:
    frame.trace(node, member := attributes.read(frame, owner, node))
    return member


def call(frame: Frame, callee: Value, arguments: Arguments) -> Value:
    # A callee that is only passed on, as a `collate_fn` is, has no call of its own to edit.
    is_written_out = isinstance(arguments.node, ast.Call)
    match callee:
        case External(name) if is_written_out:
            return _call_library(frame, name, arguments)
        case Method(_, "apply", Function(owner=Class() as cls) as forward) if (
            forward.name != "apply"
        ):
            output = functions.call(frame, forward, arguments.after(callee.receiver))
            follow_backward(frame, cls, callee.receiver, arguments, output)
            return output
        case Method(receiver, _, Function() as function) if others := overrides_of(frame, callee):
            return call_any_version(frame, [function, *others], arguments.after(receiver))
        case Method(receiver, _, Function() as function):
            return functions.call(frame, function, arguments.after(receiver))
        case Function():
            return functions.call(frame, callee, arguments)
        case Instance():
            return _call_instance(frame, callee, arguments)
        case Class() if is_written_out:
            return classes.instantiate(frame, callee, arguments)
        case Method(Instance() as instance, name):
            return _call_library_method(frame, instance, name, arguments)
        case Partial():
            return call(frame, callee.callee, _completed(callee.given, arguments))
        case RecordType(fields):
            return containers.record(fields, arguments)
        case Choice():
            return call_one_of(frame, callee, arguments)
        case Member() if is_written_out and (models := classes.fitting(frame, callee, arguments)):
            return call_one_of(frame, Choice(tuple(models)), arguments)
    if isinstance(callee, Member) and frame.run.is_program and frame.context.module.role.casts:
        frame.observations.clues.add(Clue(Deed.MINDS_BUFFERS))
    return unknown.call(frame, arguments, callee)


def _call_library(frame: Frame, name: str, arguments: Arguments) -> Value:
    if known := frame.machine.libraries.call(frame, name, arguments):
        return known
    if name.rpartition(".")[2][:1].isupper():  # a class, which keeps its arguments for later
        hand_over_all(frame, arguments)
        return Unknown(is_loss=name.endswith(("Loss", "CrossEntropy")) and "CTC" not in name)
    for value, _ in arguments:
        if not (isinstance(value, Placed) and is_models_input(frame, value)):
            lose_sight_of(value)
    return unknown.call(frame, arguments)


def _call_library_method(frame: Frame, owner: Instance, name: str, arguments: Arguments) -> Value:
    if known := frame.machine.libraries.call_method(frame, owner, name, arguments):
        return known
    if isinstance(owner, Model) and name == "__call__":
        return _call_model(frame, owner, arguments)
    if isinstance(owner, Model):
        return layers.call_method(frame, owner, name, arguments)
    if owner.cls and any(base.startswith("torch.") for base in owner.cls.library_bases):
        return unknown.leave_models(frame, name, arguments)
    return unknown.call(frame, arguments)


def _call_method(frame: Frame, receiver: Value, func: ast.Attribute, arguments: Arguments) -> Value:
    name = func.attr
    if name in ("startswith", "endswith") and isinstance(arguments.get(0), Device):
        return DeviceTest()
    if isinstance(receiver, Unknown) and layers.rebuilds_buffers(name, arguments):
        evidence.note_cast(frame, receiver, name)
    match receiver:
        case Product() if model := evidence.as_model(frame, receiver, name, arguments):
            return _call_method(frame, model, func, arguments)
        case Unknown(layer_of=Model() as whole) if owners := _layers_with(frame, whole, name):
            # Among several classes' methods, the program picks by a test that is not followed.
            is_one_method = len({owner.method(name) for owner in owners}) == 1
            with nullcontext() if is_one_method else frame.on_cpu_path():
                result = _call_method(frame, Choice(owners), func, arguments)
            return or_unknown(result) if is_one_method else Unknown()
        case Tensor() | Unknown():
            return tensors.call_method(frame, receiver, func, arguments)
        case Instance():
            callee = attributes.read_known(frame, receiver, name, func)
            is_inherited = isinstance(receiver, Model) and layers.has_library_method(receiver, name)
            is_wrapped = name == "module" and receiver.contents is not None
            if callee is None and not is_wrapped and (receiver.cls is None or is_inherited):
                callee = Method(receiver, name)
            callee = callee or attributes.read(frame, receiver, func)
            frame.trace(func, callee)
            if name in ("to", "cuda", "cpu") and isinstance(callee, Unknown):
                lose_sight_of(receiver)  # it inherits the method from out of sight
                if name == "cpu":
                    return Unknown()
            result = call(frame, callee, arguments)
            if (
                name in ("to", "cuda")
                and isinstance(result, Instance)
                and not isinstance(result, Model)
            ):
                result.place = (
                    device_roots(destination(frame, name, arguments) or ()) or result.place
                )
            return result
        case Sequence(is_list=True) if name in ("to", "cuda"):  # so another path takes the lists
            return moved_batch(receiver, destination(frame, name, arguments) or ())
        case Sequence() | Mapping():
            if name in _ADDS_ITEMS:
                note_change(frame, func.value)
            return containers.call_method(frame, receiver, name, arguments)
        case Class() if (
            name == "from_pretrained" and receiver.kind.is_model and not receiver.member(name)
        ):
            return classes.from_pretrained(frame, receiver, arguments)
        case Class():
            return call(frame, _member(frame, receiver, func), arguments)
        case Choice(options) if all(isinstance(option, Namespace) for option in options):
            return call(frame, attributes.read(frame, receiver, func), arguments)
        case Choice([*known, Unknown() as other]):  # say, one that was unpickled
            result = _call_method(frame, Choice(tuple(known)), func, arguments)
            _call_method(frame, other, func, arguments)
            return or_unknown(result)
        case Choice():
            each = options_with(receiver, name)
            calls = [partial(_call_method, frame, one, func, arguments) for one in each]
            with frame.on_cpu_path() if may_pair_up(receiver, arguments) else nullcontext():
                return any_of(frame, calls, arguments)
        case Device() if name == "format":  # `"cuda:{}".format(index)`
            return receiver
        case Distribution():
            return distributions.call_method(frame, receiver, func, arguments)
        case IterableWrapper(kind, _, sources, place) if name == "per_device_loader":
            place = place_of(arguments.get(0, "device")) or place
            return IterableWrapper(f"{kind}.{name}", arguments.call, sources, place)
        case Loader() if name == "__iter__":
            return IterableWrapper("builtins.iter", arguments.call, [receiver])
        case IterableWrapper() if name in ("next", "__next__"):
            return item_of(frame, receiver, arguments.node)
        case IterableWrapper():
            return Unknown()
        case _ if receiver is ARRAY and only_tensors_have(frame, name, arguments):
            return Unknown()  # so the program makes this call for tensors only
        case _ if receiver is ARRAY and name == "tolist":
            return Sequence(None, Unknown(), is_list=True)
        case _ if receiver is ARRAY:
            keep_on_host(Sequence([value for value, _ in arguments]))
            return NUMBER if name in ARRAY_TO_NUMBER and not any(arguments) else ARRAY
        case _ if widened(receiver) is TEXT:
            return TEXT if name in _TEXT_TO_TEXT else Unknown()
    return NUMBER if receiver is SHAPE else unknown.call(frame, arguments, Unknown())


def _layers_with(frame: Frame, model: Model, method: str) -> tuple[Model, ...]:
    """Those that `layer.reset()` may mean, for a layer out of `model.modules()`."""
    if not frame.run.is_program or not is_chosen(model.place) or method == "forward":
        return ()
    inside = (one for one in model.family()[1:] if one.method(method))
    return tuple(one for one in inside if not layers.has_library_method(one, method))


def _completed(given: Arguments, arguments: Arguments) -> Arguments:
    """The arguments of a partial and of its call. The former's nodes are in another scope."""
    whole = indirect(arguments.node, *(value for value, _ in given.positional[1:]))
    whole.positional += arguments.positional
    whole.keywords = {name: (value, None) for name, (value, _) in given.keywords.items()}
    whole.keywords |= arguments.keywords
    whole.spread = given.spread + arguments.spread
    return whole


def _call_instance(frame: Frame, instance: Instance, arguments: Arguments) -> Value:
    method = instance.method("__call__")
    is_spared = method and not frame.run.is_program and _only_passes_on(method)  # for the depth
    if method and not (is_spared and isinstance(instance, Model)):
        return functions.call(frame, method, arguments.after(instance))
    if isinstance(instance, Model):
        return _call_model(frame, instance, arguments)
    known = frame.machine.libraries.call_method(frame, instance, "__call__", arguments)
    return known or unknown.call(frame, arguments, instance)


def _only_passes_on(call: Function) -> bool:
    """Whether an override, as for checkpointing, returns the inherited call of what it is given."""
    takes_anything = call.node.args.vararg and len(named_parameters(call.node.args)) <= 1
    return bool(takes_anything) and _returns_inherited_call(call.module.source.model, call.node)


@remembered
def _returns_inherited_call(model: SemanticModel, function: FunctionNode | ast.Lambda) -> bool:
    results = [*returned(model, function)]
    return bool(results) and all(
        isinstance(result, ast.Call)
        and any(isinstance(one, ast.Starred) for one in result.args)
        and "__call__" in map(attribute_name, ast.walk(result))
        for result in results
    )


def _call_model(frame: Frame, instance: Model, arguments: Arguments) -> Value:
    """`nn.Module.__call__`."""
    if not all(map(_leaves_inputs, instance.pre_hooks)):
        arguments = all_moved_unseen(arguments)
    if "forward" in instance.stores:  # the program has put another in its place
        result = call(frame, instance.attributes["forward"], arguments)
    elif method := instance.method("forward"):
        result = functions.call(frame, method, arguments.after(instance))
    else:
        result = layers.call_layer(frame, instance, arguments)
    if frame.run.is_program and is_chosen(instance.place):
        layers.check_late_layers(frame, instance, arguments.node)
    for hook in instance.hooks:
        changed = call(frame, hook, indirect(arguments.node, instance, Unknown(), result))
        result = result if changed is NONE else changed
    return result


def _leaves_inputs(hook: Value) -> bool:
    """Whether a hook that runs before `forward` never looks at them, as a weight norm does not."""
    function = hook.method("__call__") if isinstance(hook, Instance) else hook
    if not isinstance(function, Function) or isinstance(function.node, ast.Lambda):
        return False
    syntax, signature = function.module.source.model, function.node.args
    inputs = positional_parameters(signature)[2 if isinstance(hook, Instance) else 1 :]
    is_read = signature.vararg or any(mentions(syntax, one) for one in inputs)
    return not is_read and not function.moves_things and not function.returns_a_value


def _arguments(frame: Frame, node: ast.Call) -> Arguments:
    arguments = Arguments(node, [])
    for part in node.args:
        if not isinstance(part, ast.Starred):
            arguments.positional.append((frame.evaluate(part), part))
        elif (
            isinstance(spread := frame.evaluate(part.value), Sequence) and spread.items is not None
        ):
            arguments.positional += [(item, None) for item in spread.items]
        else:
            arguments.spread.append(parts.without_loose_parts(spread))
    for keyword in node.keywords:
        value = frame.evaluate(keyword.value)
        if keyword.arg:
            arguments.keywords[keyword.arg] = value, keyword.value
            if keyword.arg == "dtype" and isinstance(value, Unknown):
                value.is_dtype = True
        elif isinstance(value, Mapping):
            arguments.keywords |= {str(key): (item, None) for key, item in value.items.items()}
            if value.rest is not None:
                arguments.spread.append(Mapping({}, value.rest))
        else:
            arguments.spread.append(value)
    return arguments
