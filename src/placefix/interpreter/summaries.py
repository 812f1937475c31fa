"""Each function, walked once with unknown arguments, and that result applied to calls."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from placefix.interpreter import hints, substitution
from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import leaves, map_leaves
from placefix.interpreter.frames import Frame, Run
from placefix.interpreter.library import families, layer_calls, suspicions, unknown
from placefix.interpreter.modules import Module
from placefix.interpreter.places import Symbol, connect
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.python import budget, classes, functions
from placefix.interpreter.values import (
    DEFAULT_CPU,
    NONE,
    Function,
    Instance,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

_DEEPEST_CHAIN = 40  # of summaries that wait for each other; beyond it a call is unknown


@dataclass(slots=True)
class Summary:
    result: Value = field(default_factory=Unknown)
    symbols: dict[ast.arg, Symbol] = field(default_factory=dict)
    leaves_device: bool = False
    values: dict[ast.arg, Value] = field(default_factory=dict)


def summarise_all(module: Module) -> None:
    visit_uncalled(module.frame)
    for function in module.functions:
        summarise(function)


def summarise(function: Function, receiver: Instance | None = None) -> Summary:
    if (
        function.summary is None
        and receiver is None
        and function.name == "__init__"
        and function.owner
    ):
        classes.template(function.owner)
    if function.summary is not None:
        return function.summary
    summary = function.summary = Summary()  # which also answers a recursive call
    module, owner = function.module, function.owner
    run = Run(module, function)
    run.is_program = module.trains and owner is None and not function.name.startswith("_")
    frame = Frame(run, module, function)
    frame.is_muted = owner is not None and classes.is_dataset_class(owner)
    _bind_unknowns(frame, summary, receiver)
    module.project.summaries_under_way += 1
    try:
        summary.result = functions.run_body(frame)
    finally:
        module.project.summaries_under_way -= 1
    summary.leaves_device = frame.leaves_device
    if receiver is not None:
        families.mark_hidden_layers(receiver)
    frame.is_muted = owner is not None and classes.is_dataset_class(owner)
    suspicions.note_results(frame, list(summary.values.values()))
    suspicions.note_half_followers(frame)
    return summary


def visit_uncalled(frame: Frame) -> None:
    """Walk the nested functions that were only handed on, such as callbacks."""
    while frame.nested:
        function = frame.nested.pop()
        is_lambda = type(function.node) is ast.Lambda
        if not function.was_called and (frame.run.trace is not None or not is_lambda):
            function.was_called = True
            inner = Frame(frame.run, frame.module, function, frame)
            inner.block = (*frame.block, id(function.node))
            _bind_unknowns(inner, Summary(), None)
            functions.run_body(inner)
            suspicions.note_half_followers(inner)


def _bind_unknowns(frame: Frame, summary: Summary, receiver: Instance | None) -> None:
    function = frame.function
    assert function is not None
    signature = function.node.args
    ordered = signature.posonlyargs + signature.args
    defaults = dict(zip(reversed(ordered), reversed(signature.defaults), strict=False))
    defaults |= {
        p: d for p, d in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if d
    }
    for parameter in ordered + signature.kwonlyargs:
        symbol = summary.symbols[parameter] = Symbol()
        value: Value
        is_first = bool(ordered) and parameter is ordered[0]
        if is_first and function.owner and "staticmethod" not in function.decorators:
            if "classmethod" in function.decorators or function.name == "__new__":
                value = function.owner
            else:
                value = receiver or classes.generic_instance(function.owner, (symbol,))
            frame.receiver = value
        else:
            value = _unknown_argument(frame, parameter, symbol, defaults.get(parameter))
        frame.variables[parameter.arg] = summary.values[parameter] = value
        if frame.run.trace is not None:
            frame.run.trace.values[parameter].append(value)
    _connect_to_model(frame, summary)
    if signature.vararg:
        frame.variables[signature.vararg.arg] = Sequence(None, Unknown((Symbol(),)))
    if signature.kwarg:
        frame.variables[signature.kwarg.arg] = Mapping({}, Unknown((Symbol(),)))


def _connect_to_model(frame: Frame, summary: Summary) -> None:
    """The first input of `forward` is on the device of the model."""
    symbols = list(summary.symbols.values())
    if frame.is_in_model and frame.function and frame.function.name == "forward" and symbols[1:]:
        connect((symbols[0],), (symbols[1],))


def _unknown_argument(
    frame: Frame, parameter: ast.arg, symbol: Symbol, default: ast.expr | None
) -> Value:
    value = Unknown((symbol,))
    if parameter.annotation is None:
        return value
    return hints.refine(frame, value, parameter.annotation, has_default=default is not None)


def apply(frame: Frame, function: Function, arguments: Arguments) -> Value:
    project = frame.module.project
    frame.run.observations.summarised.add((frame.run.entry, function))
    is_out_of_reach = function.summary is None and (
        function.closure is not None
        or not function.module.uses_torch
        or project.summaries_under_way >= _DEEPEST_CHAIN
    )
    receiver = arguments.get(0)
    if type(receiver) is Instance and function.owner is not None:
        if function.name == "forward":
            layer_calls.meet_weights(
                frame, receiver, arguments.with_positional(arguments.positional[1:])
            )
        if function.name == "__init__":
            receiver.is_generic = True
    if is_out_of_reach:
        return unknown.call(frame, NONE, arguments)
    summary = summarise(function)
    bound = functions.bind(frame, function, arguments)
    if _builds_on_omitted_device(summary, bound) and budget.may_follow(frame, function):
        return functions.follow(frame, function, arguments)
    given: dict[Symbol, Value] = {}
    for parameter, (value, _) in bound.items():
        if parameter in summary.symbols:
            given[summary.symbols[parameter]] = value
            _learn_from_callee(frame, value, summary.values[parameter])
        if value is not receiver or function.owner is None:
            unknown.lose_sight_of(value, frame.run.is_program)
    # An override may well return something where this function does not.
    result = Unknown() if summary.result is NONE else summary.result
    return map_leaves(result, substitution.Substitution(frame, function, arguments, summary, given))


def _learn_from_callee(frame: Frame, argument: Value, parameter: Value) -> None:
    if type(argument) is not Unknown:
        return
    argument.is_mixed |= type(parameter) is Unknown and parameter.is_mixed
    # An annotation does not stop a caller from passing None.
    is_only_annotated = type(parameter) is Tensor and argument.tensor_or_none
    if is_tensor(parameter, ()) and not is_only_annotated:
        prove_tensor(argument, frame.block)


def _builds_on_omitted_device(summary: Summary, bound: dict[ast.arg, Operand]) -> bool:
    """Whether the result is on the device of a parameter that this call leaves out."""
    omitted = [
        symbol
        for parameter, symbol in summary.symbols.items()
        if symbol.chosen and bound[parameter] in ((NONE, None), (DEFAULT_CPU, None))
    ]
    results = (leaf for leaf in leaves(summary.result) if type(leaf) is Tensor)
    return bool(omitted) and any(root in omitted for leaf in results for root in leaf.place[:1])
