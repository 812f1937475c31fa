"""Evaluates a call and sends it to whatever knows the callee."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join_all
from placefix.interpreter.library import (
    containers,
    dispatch,
    distributions,
    layer_calls,
    records,
    tensors,
    unknown,
)
from placefix.interpreter.python import attributes, classes, expressions, functions
from placefix.interpreter.values import (
    NONE,
    Choice,
    Class,
    Distribution,
    External,
    Function,
    Instance,
    Mapping,
    Method,
    Namespace,
    Partial,
    RecordType,
    Sequence,
    Super,
    Tensor,
    Unknown,
    Value,
)

_HAVE_MEMBERS = (External, Namespace, Class, Super)


def evaluate_call(frame: Frame, node: ast.Call) -> Value:
    func = node.func
    if type(func) is not ast.Attribute:
        return call(frame, expressions.evaluate(frame, func), _arguments(frame, node))
    receiver = expressions.evaluate(frame, func.value)
    if type(receiver) not in _HAVE_MEMBERS:
        return call_method(frame, receiver, func.attr, _arguments(frame, node), func)
    callee = attributes.read(frame, receiver, func)
    _trace(frame, func, callee)
    return call(frame, callee, _arguments(frame, node))


def call(frame: Frame, callee: Value, arguments: Arguments) -> Value:
    if type(callee) is External:
        return dispatch.call_library(frame, callee.name, arguments)
    if type(callee) is Function or (type(callee) is Method and callee.function):
        return functions.call(frame, callee, arguments)
    if type(callee) is Instance:
        return _call_instance(frame, callee, arguments)
    if type(callee) is Class and type(arguments.node) is ast.Call:
        return classes.instantiate(frame, callee, arguments)
    if type(callee) is Method and type(callee.receiver) is Instance:
        return layer_calls.call_library_method(frame, callee.receiver, callee.name, arguments)
    if type(callee) is Partial:
        return call(frame, callee.callee, _completed(callee.given, arguments))
    if type(callee) is RecordType:
        return records.build(callee.fields, arguments)
    if type(callee) is Choice:
        return _call_one_of(frame, callee, arguments)
    return unknown.call(frame, callee, arguments)


def call_method(
    frame: Frame, receiver: Value, name: str, arguments: Arguments, func: ast.Attribute
) -> Value:
    if type(receiver) is Tensor or type(receiver) is Unknown:
        return tensors.call_method(frame, receiver, func, arguments)
    if type(receiver) is Instance:
        callee = attributes.read_from_instance(frame, receiver, name, func)
        if callee is None or type(callee) is Unknown:
            if callee is None and layer_calls.is_library_method(receiver, name):
                callee = Method(receiver, name)
            else:
                callee = attributes.read(frame, receiver, func)
        _trace(frame, func, callee)
        return call(frame, callee, arguments)
    if type(receiver) is Choice:
        results = (call_method(frame, each, name, arguments, func) for each in receiver.options)
        return join_all(results) or Unknown()
    if type(receiver) is Distribution:
        return distributions.call_method(frame, receiver, func, arguments)
    return containers.call_method(frame, receiver, name, arguments)


def _completed(given: Arguments, arguments: Arguments) -> Arguments:
    """The arguments of a partial and of its call. The former's nodes are in another scope."""
    whole = indirect(arguments.node, *(value for value, _ in given.positional[1:]))
    whole.positional += arguments.positional
    whole.keywords = {name: (value, None) for name, (value, _) in given.keywords.items()}
    whole.keywords |= arguments.keywords
    whole.spread = given.spread + arguments.spread
    return whole


def _call_one_of(frame: Frame, callee: Choice, arguments: Arguments) -> Value:
    """Between `np.ceil` and `torch.ceil`, the program picks the one that suits the arguments."""
    packages = {o.name.partition(".")[0] for o in callee.options if type(o) is External}
    was_muted = frame.is_muted
    frame.is_muted |= len(packages) > 1
    result = join_all(call(frame, option, arguments) for option in callee.options)
    frame.is_muted = was_muted
    return result or Unknown()


def _call_instance(frame: Frame, instance: Instance, arguments: Arguments) -> Value:
    if not instance.hooks:
        return _call_unhooked(frame, instance, arguments)
    if any("_pre_" in kind for kind, _ in instance.hooks):
        arguments = unknown.out_of_sight(arguments)
    result = _call_unhooked(frame, instance, arguments)
    for kind, hook in instance.hooks:
        if "_pre_" not in kind:
            changed = call(frame, hook, indirect(arguments.node, instance, Unknown(), result))
            result = result if changed is NONE else changed
    return result


def _call_unhooked(frame: Frame, instance: Instance, arguments: Arguments) -> Value:
    if instance.cls is not None:
        for name in ("forward", "__call__") if instance.is_module else ("__call__",):
            method = classes.find_member(instance.cls, name)
            if type(method) is Function:
                return functions.call(frame, Method(instance, name, method), arguments)
    if instance.is_module:
        return layer_calls.call_layer(frame, instance, arguments)
    return unknown.call(frame, instance, arguments)


def _arguments(frame: Frame, node: ast.Call) -> Arguments:
    arguments = Arguments(node, [])
    for part in node.args:
        if type(part) is not ast.Starred:
            arguments.positional.append((expressions.evaluate(frame, part), part))
            continue
        spread = expressions.evaluate(frame, part.value)
        if type(spread) is Sequence and spread.items is not None:
            arguments.positional += [(item, None) for item in spread.items]
        else:
            arguments.spread.append(spread)
    for keyword in node.keywords:
        value = expressions.evaluate(frame, keyword.value)
        if keyword.arg:
            arguments.keywords[keyword.arg] = value, keyword.value
        elif type(value) is Mapping:
            arguments.keywords |= {str(key): (item, None) for key, item in value.items.items()}
            if value.rest is not None:
                arguments.spread.append(Mapping({}, value.rest))
        else:
            arguments.spread.append(value)
    return arguments


def _trace(frame: Frame, func: ast.expr, callee: Value) -> None:
    if frame.run.trace is not None:
        frame.run.trace.values[func].append(callee)
