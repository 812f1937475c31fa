"""Calls to the project's own functions."""

from __future__ import annotations

import ast
import re

from placefix.interpreter import bodies, hints, summaries
from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import Path, leaves, map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join_all, join_optional
from placefix.interpreter.library import families, iteration, unknown
from placefix.interpreter.places import Origin, OriginKind, Symbol, has_origins, origins_of
from placefix.interpreter.python import budget, expressions, statements
from placefix.interpreter.values import (
    DEFAULT_CPU,
    NONE,
    CallSite,
    Device,
    Function,
    Instance,
    Loader,
    Mapping,
    Method,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

_REPAIRABLE = frozenset({OriginKind.FACTORY, OriginKind.CONVERSION, OriginKind.BATCH})
_CPU = re.compile(r"""(\w+\.device\()?["']cpu["']\)?""")
_SETS_DEFAULT = re.compile(r"with (torch\.)?device\b|set_default_(device|tensor_type)")
_MOVES = re.compile(r"\.(to|cuda|cpu)\(")


def call(frame: Frame, callee: Function | Method, arguments: Arguments) -> Value:
    if isinstance(callee, Method):
        assert callee.function is not None
        function, arguments = callee.function, arguments.after(callee.receiver, None)
    else:
        function = callee
    if (trace := frame.run.trace) is not None and function not in trace.callees[arguments.node]:
        trace.callees[arguments.node].append(function)
    if function.decorators and frame.run.is_program and _may_be_moved_around(function):
        unseen = unknown.out_of_sight(arguments)
        result = follow(frame, function, unseen) if budget.may_follow(frame, function) else NONE
        unknown.lose_sight_of(result)
        return Unknown()
    if "contextmanager" in function.decorators:  # the caller's block runs in the middle of it
        return _enter_own_context(frame, function, arguments)
    if budget.is_worth_following(frame, function, arguments):
        return follow(frame, function, arguments)
    return summaries.apply(frame, function, arguments)


def _may_be_moved_around(function: Function) -> bool:
    """Whether one of the project's own decorators may move its arguments or its result."""
    home = function.closure or function.module.frame
    decorators = (expressions.look_up(home, name) for name in function.decorators)
    return "singledispatch" in function.decorators or any(
        type(decorator) is Function and _moves_things(decorator) for decorator in decorators
    )


def _moves_things(function: Function) -> bool:
    return bool(_MOVES.search(function.module.file.code(function.node)))


def _enter_own_context(frame: Frame, function: Function, arguments: Arguments) -> Value:
    for value, _ in arguments if _moves_things(function) else ():
        unknown.lose_sight_of(value)
        for leaf in leaves(value):
            if type(leaf) is Instance and leaf.is_module:
                families.relocate(frame, leaf, (), arguments)
    frame.run.observations.summarised.add((frame.run.entry, function))
    devices = [value for value, _ in arguments if type(value) is Device]
    sets_default = _SETS_DEFAULT.search(function.module.file.code(function.node))
    return (devices or [Device((Symbol(),))])[0] if sets_default else Unknown()


def follow(frame: Frame, function: Function, arguments: Arguments) -> Value:
    run = frame.run
    run.calls[function.node] = run.calls.get(function.node, 0) + 1
    function.was_called = True
    if run.is_program or function.name.startswith("_"):
        run.observations.followed.add(function)
    callee = Frame(run, function.module, function, frame)
    for parameter, (value, node) in bind(frame, function, arguments).items():
        if isinstance(value, Placed):
            value = _as_parameter(frame, callee, parameter, value, node)
        callee.variables[parameter.arg] = value
        if run.trace is not None:
            run.trace.values[parameter].append(value)
    callee.receiver = arguments.get(0) if function.owner else None
    meetings, origins = len(run.observations.meetings), len(run.observations.origins)
    result = run_body(callee)
    made = (origin.step for origin in run.observations.origins[origins:])
    if (
        run.is_program
        or meetings < len(run.observations.meetings)
        or not _REPAIRABLE.isdisjoint(made)
    ):
        run.module.project.entangle(run.module, function.module)
    return _as_result(frame, callee, result, arguments)


def run_body(frame: Frame) -> Value:
    function = frame.function
    assert function is not None
    frame.no_grad |= bool(function.decorators & {"no_grad", "inference_mode"})
    if isinstance(function.node, ast.Lambda):
        frame.statement = function.closure.statement if function.closure else frame.statement
        return expressions.evaluate(frame, function.node.body)
    if not function.node.body:
        bodies.restore(function.module)
    statements.run_block(frame, function.node.body)
    summaries.visit_uncalled(frame)
    if frame.yielded is not None:
        return Sequence(None, frame.yielded)
    result = join_all(value for value, _, _ in frame.returned)
    result = join_optional(result, NONE if frame.is_live else None) or Unknown()
    if type(result) is Unknown and result.place and function.node.returns is not None:
        return hints.refine(frame, result, function.node.returns)
    return result


def bind(frame: Frame, function: Function, arguments: Arguments) -> dict[ast.arg, Operand]:
    """Match arguments to parameters."""
    signature = function.node.args
    ordered = signature.posonlyargs + signature.args
    bound = dict(zip(ordered, arguments.positional, strict=False))
    keywords = dict(arguments.keywords)
    defaults = dict(zip(reversed(ordered), reversed(signature.defaults), strict=False))
    for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        if default is not None:
            defaults[parameter] = default
    for parameter in ordered[len(bound) :] + signature.kwonlyargs:
        if parameter.arg in keywords:
            bound[parameter] = keywords.pop(parameter.arg)
        elif arguments.spread:
            is_required = parameter not in defaults
            item = iteration.any_item(frame, arguments) if is_required else Unknown()
            bound[parameter] = item, None
        elif parameter in defaults:
            home = function.closure or function.module.frame
            default = defaults[parameter]
            is_cpu = _CPU.fullmatch(function.module.file.code(default))
            bound[parameter] = DEFAULT_CPU if is_cpu else expressions.evaluate(home, default), None
        else:
            bound[parameter] = Unknown(), None
    _note_other_kinds(function, bound)
    rest = iteration.any_item(frame, arguments) if arguments.spread else None
    if signature.vararg:
        extra = [value for value, _ in arguments.positional[len(ordered) :]]
        bound[signature.vararg] = (
            Sequence(None, join_all([*extra, rest])) if rest else Sequence(extra),
            None,
        )
    if signature.kwarg:
        bound[signature.kwarg] = (
            Mapping({k: value for k, (value, _) in keywords.items()}, rest),
            None,
        )
    return bound


def _note_other_kinds(function: Function, bound: dict[ast.arg, Operand]) -> None:
    for parameter, (value, _) in bound.items():
        name = parameter.arg
        if value is NONE:
            function.given_none += () if name in function.given_none else (name,)
        elif not isinstance(value, Placed) and name not in function.given_others:
            function.given_others += (name,)


def _as_parameter(
    frame: Frame, callee: Frame, parameter: ast.arg, value: Placed, node: ast.expr | None
) -> Value:
    if type(value) is Unknown and parameter.annotation is not None:
        refined = hints.refine(callee, value, parameter.annotation, has_default=True)
        if not isinstance(refined, Placed):
            return refined
        value = refined
    if has_origins(value.place):
        if node is None or type(value) is Device:
            return value
        passed = value.at(frame.passing(OriginKind.ARGUMENT, node, value.place))
        if type(value) is Unknown and type(passed) is Unknown:  # the callee may change its items
            passed.parts = value.parts = value.parts or {}
        origins_of(passed.place)[0].is_whole = getattr(value, "certain", type(value) is Unknown)
        return passed
    if value.place and type(value) is Tensor:
        # A root of its own lets a repair name the very parameter that the mismatch is with.
        return value.at((Symbol(), *value.place))
    return value


def _as_result(frame: Frame, callee: Frame, result: Value, arguments: Arguments) -> Value:
    def leave(value: Value, path: Path) -> Value:
        if type(value) is Instance or type(value) is Loader:
            if not path:
                note_return(frame, value, arguments)
            return value
        if not isinstance(value, Placed) or not has_origins(value.place):
            return value
        made = tuple(
            origin
            for origin in origins_of(value.place)
            if origin.snapshot.frame is callee
            and origin.step not in (OriginKind.MODULE, OriginKind.ATTRIBUTE)
        )
        if not made:
            return value
        others = tuple(root for root in value.place if root not in made)
        return value.at((*others, result_origin(frame, arguments, made, value, path)))

    return map_leaves(result, leave)


def result_origin(
    frame: Frame, arguments: Arguments, made: tuple[Origin, ...], value: Placed, path: Path
) -> Origin:
    [origin] = origins_of(frame.passing(OriginKind.RESULT, arguments.node, made, path))
    is_tensor = type(value) is Unknown or getattr(value, "certain", False)
    origin.is_whole = is_tensor and not path and not arguments.is_indirect
    return origin


def note_return(frame: Frame, made: Instance | Loader, arguments: Arguments) -> None:
    """Remember that this call, too, evaluates to the object."""
    call_site = made.call_site
    while call_site is not None and call_site.returned_by is not None:
        call_site = call_site.returned_by
    made_inside = call_site and call_site.snapshot and call_site.snapshot.frame.caller is frame
    if call_site and made_inside and type(arguments.node) is ast.Call and not arguments.is_indirect:
        call_site.returned_by = CallSite(arguments.node, frame.snapshot())
