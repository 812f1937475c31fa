"""Conditions: which way they go, and whether they choose between CPU and GPU."""

from __future__ import annotations

import ast
from functools import lru_cache, partial
from itertools import permutations
from typing import NamedTuple

from placefix.interpreter.arguments import Operand
from placefix.interpreter.definitions import Class
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, place_of
from placefix.interpreter.origins import origins_of
from placefix.interpreter.places import Guard, may_be_on_host
from placefix.interpreter.python.names import library_name, look_up
from placefix.interpreter.values import (
    GPU_IS_THERE,
    NUMBER,
    Constant,
    Device,
    DeviceTest,
    Mapping,
    Tensor,
    Unknown,
    Value,
    is_device,
)
from placefix.semantic.guesses import looks_like_gpu_option
from placefix.semantic.imports import statements_in
from placefix.semantic.nodes import (
    attribute_name,
    constant,
    field_name,
    in_order,
    method_of,
    receiver_of,
    same_code,
    without_not,
)
from placefix.semantic.scopes import identifier
from placefix.torchapi.checks import as_check
from placefix.torchapi.devices import GPU_QUERY, backend_named

Side = list[ast.stmt] | list[ast.expr]


def truth(value: Value) -> bool | None:
    if isinstance(value, DeviceTest):
        return value.on_gpu if value.is_assumed else None
    note_doubt(value)
    if isinstance(value, Unknown):
        value.is_tested = True
    for origin in origins_of(value.place) if isinstance(value, Tensor) else ():
        origin.usage.is_tested = True
    return bool(value.value) if isinstance(value, Constant) else None


def note_doubt(value: Value) -> None:
    if isinstance(value, Device) and value.first_read is not None:
        value.may_be_unset = True


def device_test(operand: Operand) -> DeviceTest | None:
    """The question about the device that testing this operand asks, if it asks one."""
    value, node = operand
    if isinstance(value, DeviceTest):
        return value
    if isinstance(node, ast.Call) and len(node.args) == 1 and value is NUMBER:
        node = node.args[0]  # `len(options.gpu_ids)`
    if isinstance(value, Unknown) and value.as_flag:
        return value.as_flag
    is_option = node is not None and looks_like_gpu_option(field_name(node))
    return DeviceTest() if is_option or is_device(value) else None


def device_switch(frame: Frame, node: ast.If | ast.IfExp, test: Value) -> DeviceTest | None:
    """As `device_test`, but an unknown flag counts too if it guards code that moves things."""
    if found := device_test((test, node.test)):
        found = _checked(frame, node.test) or found
        if found.on_gpu is not None or found.is_about_several:
            return found
    return _by_its_sides(frame, node, test) or (found and _by_elimination(frame, node, found))


def _by_elimination(frame: Frame, node: ast.If | ast.IfExp, test: DeviceTest) -> DeviceTest | None:
    """Which side of `if args.gpu != "-1":` a GPU takes. If one side raises, all take the other."""
    sides = _sides_of(node)
    if any(side and isinstance(side[-1], ast.Raise) for side in sides):
        return None
    body, orelse = (_uses_cuda(frame, side) for side in sides)
    return test if body == orelse else DeviceTest(on_gpu=body)


def _sides_of(node: ast.If | ast.IfExp) -> list[Side]:
    return [side if isinstance(side, list) else [side] for side in (node.body, node.orelse)]


def _at_any_depth(side: Side) -> Side:
    statements = [one for one in side if isinstance(one, ast.stmt)]
    return [*statements_in(statements, into_definitions=False)] or side


def _by_its_sides(frame: Frame, node: ast.If | ast.IfExp, test: Value) -> DeviceTest | None:
    sides = _sides_of(node)
    flags = _flags_of(node.test) if frame.context.module.role.moves_things else []
    is_counter = any(identifier(flag) in frame.notes.loop_variables for flag in flags)
    if not flags or is_counter or isinstance(test, Constant):
        return None
    places = [_places_on_gpu(frame, side, other, flags) for side, other in permutations(sides)]
    if places[0] == places[1] or _uses_cuda(frame, _at_any_depth(sides[places[0]])):
        return None
    plain, holds_if = without_not(node.test)
    for flag in flags:
        _mark(frame, flag, DeviceTest(places[0] == holds_if if flag is plain else None))
    return DeviceTest(on_gpu=places[0])


def guard_of(frame: Frame, test: ast.expr, outcome: Value) -> Guard:
    def value_of(operand: ast.expr) -> Value | None:
        if operand is test:
            return outcome
        is_query = isinstance(operand, ast.Call) and library_name(frame, operand.func) == GPU_QUERY
        return GPU_IS_THERE if is_query else value_held(frame, operand)

    return Guard(test, tuple((operand, value_of(operand)) for operand in _operands_of(test)))


def _operands_of(test: ast.expr) -> list[ast.expr]:
    match test:
        case ast.UnaryOp(_, inner):
            return _operands_of(inner)
        case ast.BoolOp(_, parts):
            return [operand for part in parts for operand in _operands_of(part)]
        case ast.Compare(left, _, others):
            return [operand for part in (left, *others) for operand in _operands_of(part)]
    return [] if isinstance(test, ast.Constant) else [test]


def _checked(frame: Frame, test: ast.expr) -> DeviceTest | None:
    """Which side of `if x.is_cuda` is the GPU's. Neither, where `x` is known to be on the host."""
    test, holds_if = without_not(test)
    check = as_check(test, partial(library_name, frame))
    if not (check and check.subject):
        return None
    held = (
        value_held(frame, part) for part in in_order(check.subject) if isinstance(part, ast.expr)
    )
    if any(isinstance(v, Constant) or may_be_on_host(place_of(v)) for v in held if v):
        return None
    return DeviceTest(on_gpu=check.answer == holds_if)


def _flags_of(test: ast.expr) -> list[ast.expr]:
    """The variables and options that a condition does no more than look at."""
    match test:
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return [test]
        case ast.UnaryOp(ast.Not(), inner):
            return _flags_of(inner)
        case ast.BoolOp(_, operands):
            return [flag for operand in operands for flag in _flags_of(operand)]
        case ast.Compare(
            number, [ast.Gt() | ast.GtE() | ast.IsNot() | ast.Is()], [ast.Constant()]
        ) | ast.Compare(ast.Constant(), [ast.Lt() | ast.LtE()], [number]):
            return _flags_of(number)  # of a GPU
    return []


def _places_on_gpu(frame: Frame, side: Side, other: Side, flags: list[ast.expr]) -> bool:
    """Whether a branch uses CUDA by name, or is the only one that moves things and does no more."""
    parts = [_value_of(one) for one in side]
    calls = [call for part in parts if part for call in _mentions(part).calls]
    moved = list(filter(None, (receiver_of(call, "to", "cuda") for call in calls)))
    if frame.state.needs_cuda and all(isinstance(one, ast.Call) for one in moved):
        return False  # it only builds new things there, as all of the program does
    if any(same_code(one, flag) for one in moved for flag in flags):
        return False  # `if mask is not None: mask = mask.cuda()`
    if parts and all(part and method_of(part) == "to" for part in parts):
        return _is_without_the_moves(other, moved)
    return _uses_cuda(frame, side)


def _is_without_the_moves(side: Side, moved: list[ast.expr]) -> bool:
    """Whether it leaves alone what the other side moves, or builds just the same on the host."""
    parts = list(filter(None, map(_value_of, side)))
    if any(method_of(call) == "to" for part in parts for call in _mentions(part).calls):
        return False
    built = (one for one in moved if isinstance(one, ast.Call))
    return not parts or all(any(same_code(one, part) for part in parts) for one in built)


def _uses_cuda(frame: Frame, side: Side) -> bool:
    mentions = [_mentions(part) for part in map(_value_of, side) if part]
    words = (word for one in mentions for word in one.words)
    if not (naming := {word for word in words if _names_cuda(frame, word)}):
        return False
    calls = (call for one in mentions for call in one.calls)
    aside = (call for call in calls if _places_nothing(library_name(frame, call.func)))
    return bool(naming.difference(*map(in_order, aside)))


class _Mentions(NamedTuple):
    calls: list[ast.Call]
    words: list[ast.AST]  # that may name CUDA


@lru_cache(maxsize=2048)  # a branch is looked at each time that its `if` runs
def _mentions(code: ast.expr) -> _Mentions:
    nodes = list(in_order(code))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    passed = {one for call in calls for one in (*call.args, *(k.value for k in call.keywords))}
    options = {one for one in passed if isinstance(one, ast.Attribute)}  # as `args.cuda` is
    words = [n for n in nodes if isinstance(n, ast.Name) or (_spells_cuda(n) and n not in options)]
    return _Mentions(calls, words)


def _places_nothing(function: str) -> bool:
    """Mixed precision, seeds and memory queries name CUDA, but choose no device."""
    is_about_cuda = function.startswith("torch.cuda.") and not function.endswith(
        ("Tensor", "device")
    )
    return is_about_cuda or function.endswith((".autocast", ".GradScaler", "builtins.print"))


def _value_of(part: ast.stmt | ast.expr) -> ast.expr | None:
    if isinstance(part, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return):
        return part.value
    return part if isinstance(part, ast.expr) else None


def _spells_cuda(node: ast.AST) -> bool:
    text = constant(node)
    return attribute_name(node) == "cuda" or (isinstance(text, str) and bool(backend_named(text)))


def _names_cuda(frame: Frame, word: ast.AST) -> bool:
    return not isinstance(word, ast.Name) or library_name(frame, word).startswith("torch.cuda")


def _mark(frame: Frame, flag: ast.expr, test: DeviceTest) -> None:
    """Later tests of the same flag choose between the same two paths."""
    value = frame.variables.get(flag.id) if isinstance(flag, ast.Name) else None
    if isinstance(flag, ast.Name) and value is NUMBER:
        frame.variables[flag.id] = test
    elif isinstance(value := value or value_held(frame, flag), Unknown):
        value.as_flag = test


def value_held(frame: Frame, node: ast.expr) -> Value | None:
    """The value that `options.fast` has been seen to have."""
    match node:
        case ast.Name(name):
            return look_up(frame, name)
        case ast.Attribute(owner, name):
            match value_held(frame, owner):
                case Instance(attributes=known):
                    return known.get(name)
                case Class() as settings:
                    return settings.member(name)
                case Unknown(parts=parts) if parts:
                    return parts.get(f".{name}")
        case ast.Subscript(owner, ast.Constant(key)):
            if isinstance(table := value_held(frame, owner), Mapping):
                return table.items.get(key)
    return None
