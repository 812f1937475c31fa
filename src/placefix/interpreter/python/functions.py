"""Calls to the project's own functions."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import Keys, leaves, map_leaves
from placefix.interpreter.contexts import Context
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import FollowedCall, Frame
from placefix.interpreter.objects import (
    Attribute,
    Batch,
    CallSite,
    Instance,
    Loader,
    Model,
    Product,
    Weights,
    is_moved_model,
    is_with_weights,
    place_of,
)
from placefix.interpreter.operations import unknown
from placefix.interpreter.operations.escapes import all_moved_unseen, lose_sight_of
from placefix.interpreter.operations.inputs import passed_by_item
from placefix.interpreter.operations.models import relocate
from placefix.interpreter.operations.moves import move_model
from placefix.interpreter.operations.weights import meet_weights
from placefix.interpreter.origins import (
    Argument,
    Conversion,
    Factory,
    history_of,
    origins_of,
    through,
)
from placefix.interpreter.places import Place, Symbol, device_roots, is_chosen, may_be_on_host
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.python import bodies, budget
from placefix.interpreter.python.annotations import refine
from placefix.interpreter.python.repeats import followed_once
from placefix.interpreter.python.substitution import Substitution, result_origin
from placefix.interpreter.values import (
    DEFAULT_CPU,
    NONE,
    Device,
    Placed,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from placefix.semantic.definitions import attributes_used, names_with

_SET_DEFAULT_DEVICE = frozenset({"device", "set_default_device", "set_default_tensor_type"})


def call(frame: Frame, function: Function, arguments: Arguments) -> Value:
    trace = frame.state.trace
    if trace is not None and function not in trace.callees[arguments.node]:
        trace.callees[arguments.node].append(function)
    if function.decorators and frame.run.is_program and _is_wrapped_in_moves(function):
        unseen = all_moved_unseen(arguments)
        if budget.may_follow(frame, function):
            lose_sight_of(follow(frame, function, unseen))
        return Unknown()
    if "contextmanager" in function.decorators:  # the caller's block runs in the middle of it
        return _enter_context(frame, function, arguments)
    if not budget.is_worth_following(frame, function, arguments):
        return _call_by_summary(frame, function, arguments)
    model = arguments.get(0) if function.takes_a_receiver and frame.run.is_program else None
    if (
        not (isinstance(model, Model) and is_chosen(model.place))
        or frame.is_in_model
        or model.hooks
    ):
        return followed_once(frame, function, arguments, follow)
    with passed_by_item(frame, arguments) as inputs:
        return followed_once(frame, function, inputs, follow)


def _is_wrapped_in_moves(function: Function) -> bool:
    """Whether a decorator may move its arguments or its result."""
    return "singledispatch" in function.decorators or any(
        one.moves_things for one in function.wrappers
    )


def _enter_context(frame: Frame, function: Function, arguments: Arguments) -> Value:
    for value, _ in arguments if function.moves_things else ():
        lose_sight_of(value)
        for leaf in leaves(value):
            if isinstance(leaf, Model):
                relocate(frame, leaf, (), arguments.node)
    frame.observations.summarised.add((frame.run.entry, function))
    if attributes_used(function.node).isdisjoint(_SET_DEFAULT_DEVICE):
        return Unknown()
    return next((v for v, _ in arguments if isinstance(v, Device)), Device((Symbol(),)))


def _call_by_summary(frame: Frame, function: Function, arguments: Arguments) -> Value:
    frame.observations.summarised.add((frame.run.entry, function))
    receiver = arguments.get(0) if function.takes_a_receiver else None
    if isinstance(receiver, Model):
        _act_like_any_model(frame, receiver, function, arguments)
    if isinstance(receiver, Instance) and function.name == "__init__":
        receiver.is_generic = True
    summary = frame.machine.function_summary(function)
    if summary is None:
        return unknown.call(frame, arguments)
    bound = {one.arg: given for one, given in bodies.bind(frame, function, arguments).items()}
    omits_device = any(
        bound[name] == (NONE, None) or bound[name][0] is DEFAULT_CPU for name in summary.builds_on
    )
    is_needed = omits_device or (summary.returns_loader and frame.run.is_program)
    if is_needed and budget.may_follow(frame, function):
        return follow(frame, function, arguments)
    given = {name: value for name, (value, _) in bound.items()}
    return Substitution(frame, function, summary, arguments, given).apply()


def _act_like_any_model(frame: Frame, model: Model, method: Function, call: Arguments) -> None:
    """A summary leaves out what a method does with its model's weights."""
    if method.name == "forward" and method.moves_its_receiver:
        lose_sight_of(model)
    elif method.name == "forward":
        meet_weights(frame, model, call.with_positional(call.positional[1:]), is_librarys=False)
    elif method.name in ("to", "cuda"):
        move_model(frame, model, method.name, call.with_positional(call.positional[1:]))


def follow(frame: Frame, function: Function, arguments: Arguments) -> Value:
    """Run the function's body on the arguments of this call."""
    run, seen = frame.run, frame.observations
    frame.state.visits[function.node] += 1
    function.was_followed = True
    seen.entered.add((run.entry, function))
    if run.is_program or not function.is_public:
        seen.followed.add((run.entry, function))
    receiver = arguments.get(0) if function.takes_a_receiver else None
    context = Context(run, function.module, function, frame.context, receiver)
    callee = frame.enter(context)
    bound = bodies.bind(frame, function, arguments)
    callee.notes.call = FollowedCall(arguments.node, bound)
    for parameter, operand in bound.items():
        value = callee.variables[parameter.arg] = _as_parameter(frame, callee, parameter, operand)
        frame.trace(parameter, value)
    given = [(own, callee.variables[parameter.arg]) for parameter, (own, _) in bound.items()]
    meetings, origins = len(seen.meetings), len(seen.origins)
    result = bodies.run_body(callee, function)
    _note_proven(frame, given)
    made_strays = any(isinstance(o, Factory | Conversion | Batch) for o in seen.origins[origins:])
    if run.is_program or made_strays or meetings < len(seen.meetings):
        frame.machine.note_dependence(run.module, function.module)
    if is_moved_model(receiver) and meetings < len(seen.meetings):
        result = map_leaves(result, lambda leaf, _: _recovered(frame, leaf, place_of(receiver)))
    return map_leaves(result, lambda leaf, keys: _as_result(frame, context, arguments, leaf, keys))


def _recovered(caller: Frame, output: Value, model: Place) -> Value:
    """A model that failed on host inputs is taken to have had them on its device."""
    if not isinstance(output, Placed):
        return output
    passed = (one for one in history_of(output.place) if isinstance(one, Argument))
    is_from_inputs = any(one.context is caller.context for one in passed)
    return output.at(device_roots(model)) if is_from_inputs and not caller.is_in_model else output


def _note_proven(frame: Frame, arguments: list[tuple[Value, Value]]) -> None:
    """What the callee has gone on to use as a tensor is one here, and can be moved in the call."""
    for own, value in arguments:
        if type(value) is Tensor and not value.is_certain and is_tensor(value, frame.branch):
            prove_tensor(own, frame.branch)
            for origin in origins_of(value.place):
                origin.is_whole |= type(origin) is Argument and origin.context is frame.context


def _as_parameter(frame: Frame, callee: Frame, parameter: ast.arg, operand: Operand) -> Value:
    value, node = operand
    if isinstance(value, Unknown) and parameter.annotation is not None:
        value = refine(callee, value, parameter.annotation, may_be_none=True)
    if not isinstance(value, Placed):
        return value
    if not value.place:  # from out of sight
        is_on_device = not isinstance(value, Device) and _may_be_on_a_device(callee, parameter)
        return value.at((Symbol(),)) if is_on_device else value
    if not may_be_on_host(value.place):
        # A root of its own lets a repair name the very parameter that the mismatch is with.
        return value.at((Symbol(), *value.place)) if isinstance(value, Tensor) else value
    if node is None or isinstance(value, Device) or is_with_weights(value.place):
        return value
    origin = frame.origin(Argument, node)
    origin.is_whole = value.is_certain or isinstance(value, Unknown)
    passed = value.at(through(origin, value.place))
    if isinstance(value, Unknown) and isinstance(passed, Unknown):
        passed.parts = value.parts = value.parts or {}  # the callee may change its items
    return passed


def _may_be_on_a_device(callee: Frame, parameter: ast.arg) -> bool:
    """As a moved model's input is, or a tensor whose device the function asks for."""
    if is_moved_model(callee.context.receiver):
        return True
    function = callee.context.function if callee.checks_a_program else None
    if function is None or parameter.arg not in names_with(function.node, "device"):
        return False
    summary = callee.machine.function_summary(function)
    return summary is not None and parameter.arg in summary.likely_tensors


def _as_result(frame: Frame, callee: Context, call: Arguments, value: Value, keys: Keys) -> Value:
    for built in options_of(value):
        if isinstance(built, Instance | Loader | Product) and built.call_site and not keys:
            _note_return(frame, built.call_site.chain()[-1], call, value)
    if not isinstance(value, Placed):
        return value
    own = (o for o in origins_of(value.place) if o.context is callee)
    if not (made := tuple(o for o in own if not isinstance(o, Weights | Attribute))):
        return value
    others = (root for root in value.place if root not in made)
    return value.at((*others, result_origin(frame, call, made, value, keys)))


def _note_return(frame: Frame, site: CallSite, call: Arguments, result: Value) -> None:
    """Remember that this call, too, evaluates to the object that was made at `site`."""
    is_made_inside = site.snapshot and site.snapshot.context.caller is frame.context
    if is_made_inside and isinstance(call.node, ast.Call) and not call.is_indirect:
        site.returned_by = CallSite(call.node, frame.snapshot(), result=result)
