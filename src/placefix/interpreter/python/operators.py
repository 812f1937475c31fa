"""Arithmetic and unary operators, on tensors and on everything else."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Operand, indirect
from placefix.interpreter.definitions import Class, Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_optional
from placefix.interpreter.objects import Instance, Model, place_of
from placefix.interpreter.observations import Need
from placefix.interpreter.operations import containers, host, meetings, models
from placefix.interpreter.places import is_chosen, may_be_on_host
from placefix.interpreter.proofs import (
    is_only_presumed,
    is_tensor,
    presume_tensor,
    prove_tensor_or_array,
)
from placefix.interpreter.python.conditions import device_test, truth
from placefix.interpreter.values import (
    ARRAY,
    FALSE,
    NUMBER,
    SHAPE,
    TEXT,
    TRUE,
    TYPE_TEST,
    Branch,
    Choice,
    Constant,
    Device,
    External,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    has_shape,
    widened,
)


def binary(frame: Frame, node: ast.BinOp) -> Value:
    left, right = frame.evaluate(node.left), frame.evaluate(node.right)
    if left is NUMBER and right is NUMBER:
        return NUMBER
    if isinstance(node.op, ast.BitOr) and isinstance(left, External | Class | Choice):
        return Choice((left, right))  # a union of types
    return apply(frame, node, (left, node.left), (right, node.right), node.op)


def in_place(frame: Frame, node: ast.AugAssign, target: Value, change: Value) -> Value:
    if isinstance(target, Mapping):
        target.is_changed = True
    if isinstance(target, Sequence) and target.is_list:
        containers.extend(frame, target, change, node.value)
        return target
    if isinstance(target, Model) and isinstance(target.contents, Sequence):  # an `nn.ModuleList`
        containers.extend(frame, target.contents, change, node.value)
        models.adopt(target, target.contents)
        return target
    if type(target) is Instance and isinstance(node.op, ast.Add):
        method = target.method("__iadd__") or target.method("__add__")  # of a replay buffer, say
        if method:
            return frame.call(Method(target, method.name, method), indirect(node.value, change))
    if target is ARRAY and isinstance(change, Tensor) and change.rank and not change.has_graph:
        host.require(frame, Need.HOST_LIBRARY, node.value, (change, node.value))
        return ARRAY
    if frame.caller and is_chosen(place_of(target)):  # so a `.cpu()` would break this call
        frame.observations.unconvertible.add((frame.run.entry, node.value))
    result = apply(frame, node, (target, node.target), (change, node.value), node.op)
    if not isinstance(result, Tensor):
        return result
    if isinstance(target, Tensor) and target.is_certain and not may_be_on_host(target.place):
        target.has_graph |= result.has_graph
        return target
    is_into_container = isinstance(node.target, ast.Subscript) and isinstance(change, Tensor)
    if is_into_container and is_chosen(result.place):
        result.insertions += (containers.insertion_of(frame, node.value, result, is_certain=True),)
    return result


def apply(
    frame: Frame, node: ast.expr | ast.stmt, left: Operand, right: Operand, operator: ast.AST
) -> Value:
    one, other = left[0], right[0]
    if isinstance(one, Sequence) or isinstance(other, Sequence):
        return _on_sequences(one, other, operator)
    kinds = widened(one), widened(other)
    if isinstance(one, Device):
        return one if isinstance(operator, ast.Add | ast.Mod) else TEXT  # `"cuda:" + index`
    if TEXT in kinds:
        return TEXT
    if not isinstance(one, Placed) and not isinstance(other, Placed):
        return ARRAY if ARRAY in kinds else SHAPE if SHAPE in kinds else NUMBER
    is_update, is_product = isinstance(node, ast.AugAssign), isinstance(operator, ast.MatMult)
    has_tensor = isinstance(one, Tensor) or isinstance(other, Tensor)
    if is_product and has_tensor:
        prove_tensor_or_array(one, frame.branch)
        prove_tensor_or_array(other, frame.branch)
    for value in () if isinstance(node, ast.Compare) else (one, other):
        if type(value) is Tensor and value.is_tensor_or_none:
            presume_tensor(value, frame.branch)
    if isinstance(one, Tensor) and (is_update or kinds[1] is NUMBER):
        left = one.without_insertions(), left[1]  # this works on a Python number just as well
    # `totals[i] += x` on a number stores the sum, and updates no tensor.
    in_place = is_update and (
        one.is_certain if type(one) is Tensor else is_tensor(one, frame.branch)
    )
    result = meetings.combine(
        frame, node, (left, right), scalars_pass=not is_product, in_place=in_place
    )
    if is_product and result.rank == 1:
        result.rank = None
    insertions = one.insertions if isinstance(one, Tensor) else ()
    if is_tensor(one, frame.branch) or is_tensor(other, frame.branch):
        result.insertions = insertions if is_update else ()
        result.is_presumed = all(_may_be_a_number(side, frame.branch) for side in (one, other))
        return result
    alternative = _alternative(one, other)
    if has_tensor:
        result.insertions = insertions
        return result.as_doubtful(alternative)
    if ARRAY in kinds:
        return ARRAY
    basis = next((side for side in (one, other) if isinstance(side, Unknown)), None)
    unknown = Unknown(result.place, result.rank, basis=basis, alternative=alternative)
    unknown.same_type_as = basis if NUMBER in kinds else None
    unknown.has_shape = has_shape(one) or has_shape(other)
    return unknown


def _may_be_a_number(value: Value, branch: Branch) -> bool:
    return is_only_presumed(value, branch) or not (is_tensor(value, branch) or has_shape(value))


def _alternative(*operands: Value) -> Other | None:
    """`clock + step` may be a number if `clock` may, since `step` is not sure to be a tensor."""
    doubts = (one.alternative for one in operands if isinstance(one, Placed))
    return next((doubt for doubt in doubts if doubt in (Other.NUMBER, Other.ARRAY)), None)


def _on_sequences(one: Value, other: Value, operator: ast.AST) -> Value:
    if isinstance(one, Tensor) or isinstance(other, Tensor) or ARRAY in (one, other):
        return one if isinstance(other, Sequence) else other
    sequences = [side for side in (one, other) if isinstance(side, Sequence)]
    is_joined, is_list = isinstance(operator, ast.Add), sequences[0].is_list
    if is_joined and len(sequences) == 2 and all(s.items is not None for s in sequences):
        return Sequence([item for s in sequences for item in s.items or ()], None, is_list)
    is_open = is_joined and len(sequences) == 1 and SHAPE not in (one, other)
    rest: Value | None = Unknown() if is_open else None
    for sequence in sequences:
        rest = join_optional(rest, element_of(sequence))
    joined = Sequence(None, rest and widened(rest), is_list)
    if is_joined and len(sequences) == 2:
        containers.keep_apart(joined, [one for side in sequences for one in side.kinds()])
    return joined


def unary(frame: Frame, node: ast.UnaryOp) -> Value:
    value = frame.evaluate(node.operand)
    if isinstance(node.op, ast.Not):
        outcome = truth(value)
        asked = device_test((value, node.operand))
        if asked and (outcome is None or asked.is_assumed):
            return asked.negated()
        unknown = TYPE_TEST if value is TYPE_TEST else NUMBER
        return unknown if outcome is None else FALSE if outcome else TRUE
    if isinstance(node.op, ast.USub) and type(number := constant_of(value)) is int:
        return Constant(-number)
    return widened(value)
