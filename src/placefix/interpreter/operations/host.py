"""Code that works only on the host: numpy and its users, and the lengths of packed sequences."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, Model, Weights
from placefix.interpreter.observations import HostRead, Need
from placefix.interpreter.operations.escapes import hand_over, keep_on_host, note_result_on_host
from placefix.interpreter.origins import origins_in
from placefix.interpreter.places import Symbol, is_chosen, is_off_host
from placefix.interpreter.proofs import is_tensor, may_be_an_array
from placefix.interpreter.values import (
    ARRAY,
    TRUE,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    has_shape,
    is_device,
)
from placefix.semantic.nodes import constant
from placefix.torchapi.names import names

ARRAY_TO_NUMBER = names("item sum mean max min std argmax argmin")  # without arguments


def to_numpy(frame: Frame, receiver: Placed, func: ast.Attribute, arguments: Arguments) -> Value:
    if arguments.get(None, "force") is not TRUE:
        require(frame, Need.NUMPY_METHOD, arguments.node, (receiver, func.value))
        for root in () if frame.mode.may_be_cpu_path or frame.is_in_model else receiver.place:
            if isinstance(root, Symbol):
                root.needs_host = True
    return ARRAY


def call_function(frame: Frame, name: str, arguments: Arguments) -> Value:
    """A function or class of a library that is built on numpy."""
    require_all(frame, arguments)
    return Instance(name) if name.rpartition(".")[2][0].isupper() else Unknown()


def call_method(frame: Frame, _receiver: Instance, name: str, arguments: Arguments) -> Value | None:
    if name.startswith("__"):
        return None
    require_all(frame, arguments)
    return Unknown()


def require_all(frame: Frame, arguments: Arguments, need: Need = Need.HOST_LIBRARY) -> None:
    """The callee converts all its arguments to numpy arrays."""
    for_a_callback = arguments.operand(None, "args")
    for operand in arguments:
        if operand is for_a_callback:
            hand_over(frame, operand[0])
        else:
            require(frame, need, arguments.node, operand)
    given = arguments.node.args if isinstance(arguments.node, ast.Call) else []
    match arguments.spread, [node.value for node in given if isinstance(node, ast.Starred)]:
        case [Tensor() as rows], [node] if not arguments.is_indirect:  # `plt.scatter(*points.T)`
            require(frame, need, arguments.node, (rows, node))


def require(frame: Frame, need: Need, reader: ast.expr, operand: Operand) -> None:
    value, node = operand
    keep_on_host(value)
    for leaf in leaves(value):
        note_result_on_host(frame, leaf)
    if isinstance(node, ast.Dict) and isinstance(value, Mapping) and value.rest is None:
        for key, column in zip(node.keys, node.values, strict=True):
            require(frame, need, reader, (value.items.get(constant(key), Unknown()), column))
        return
    items = value.items if isinstance(value, Sequence) else None
    is_spread = isinstance(node, ast.Tuple) and ast.Starred in map(type, node.elts)
    if items and isinstance(node, ast.Tuple) and not is_spread:
        for part in zip(items, node.elts, strict=True):
            require(frame, need, reader, part)
        return
    if node is None:
        for origin in origins_in(value):
            if isinstance(origin, Weights):
                origin.model.history.needs_host = True
        return
    _note_read(frame, need, reader, value, node)


def _note_read(frame: Frame, need: Need, reader: ast.expr, value: Value, node: ast.expr) -> None:
    fails = any(_fails(frame, leaf, need) for leaf in leaves(value))
    can_be_converted = is_tensor(value, frame.branch) or (fails and isinstance(value, Unknown))
    passings = [*_passed_from(frame, node)]
    if not can_be_converted:
        written_as = (node, *(one.argument for one in passings))
        frame.observations.unconvertible.update((frame.run.entry, one) for one in written_as)
    if fails and not frame.mode.may_be_cpu_path:
        passed = None
        for caller, call, argument, given in reversed(passings):
            passed = HostRead(need, call, argument, frame.snapshot_of(caller), given, passed)
        read = HostRead(need, reader, node, frame.snapshot(), value, passed)
        frame.observations.host_reads.append(read)


class _Passing(NamedTuple):
    caller: Frame
    call: ast.expr
    argument: ast.expr
    value: Value


def _passed_from(frame: Frame, name: ast.expr) -> Iterator[_Passing]:
    """The calls that hand a parameter down, innermost first."""
    value, argument = frame.given(name)
    if frame.caller and frame.notes.call and argument:
        yield _Passing(frame.caller, frame.notes.call.node, argument, value)
        yield from _passed_from(frame.caller, argument)


def _fails(frame: Frame, value: Value, need: Need) -> bool:
    """Whether it is a tensor on a device that the program chose, or on its model's."""
    if not isinstance(value, Placed) or not is_off_host(value.place):
        return False
    is_array_too = value.alternative is Other.ARRAY and not is_tensor(value, frame.branch)
    fork = frame.state.forks.get(frame.branch[-1]) if not frame.is_unconditional else None
    if is_array_too and fork and fork.orelse:
        return False  # the same option may well pick the array, and this side for it
    is_sure = isinstance(value, Tensor) or is_tensor(value, frame.branch)
    is_shaped = has_shape(value) and not is_device(value) and not may_be_an_array(value)
    is_sure |= need is Need.NUMPY_METHOD or is_shaped
    model = frame.context.receiver
    is_with_model = isinstance(model, Model) and bool(model.place) and model.place[0] in value.place
    # A model's inputs are moved together, so its lengths are as likely on the device as not.
    is_input = need is Need.LENGTHS and isinstance(model, Model) and not frame.run.is_program
    return is_input or (is_sure and (is_chosen(value.place) or is_with_model))
