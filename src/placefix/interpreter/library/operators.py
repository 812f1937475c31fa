"""Python's operators, on tensors and on everything else."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Operand
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_optional, widened
from placefix.interpreter.library import containers, meetings
from placefix.interpreter.places import OriginKind, has_origins, origins_of
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.python import branches, expressions
from placefix.interpreter.values import (
    ARRAY,
    FALSE,
    FIRST_COUNT,
    HOST_TYPE,
    NONE,
    NUMBER,
    SHAPE,
    TEXT,
    TRUE,
    Constant,
    Device,
    Loader,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

_EQUALITY = (ast.Eq, ast.NotEq)
_NOT_ELEMENTWISE = (ast.Is, ast.IsNot, ast.In, ast.NotIn)


def binary(frame: Frame, node: ast.BinOp) -> Value:
    left = expressions.evaluate(frame, node.left)
    right = expressions.evaluate(frame, node.right)
    if left is NUMBER and right is NUMBER:
        return NUMBER
    return _apply(frame, node, (left, node.left), (right, node.right), node.op)


def in_place(frame: Frame, node: ast.AugAssign, target: Value, change: Value) -> Value:
    if type(target) is Sequence and target.is_list:
        containers.extend(frame, target, change, node.value)
        return target
    frame.last_tensor_update = node.value if type(change) is Tensor else None
    result = _apply(frame, node, (target, node.target), (change, node.value), node.op)
    is_same_tensor = type(target) is Tensor and target.certain and not has_origins(target.place)
    if is_same_tensor and type(target) is Tensor and type(result) is Tensor:
        target.has_graph |= result.has_graph
        return target
    return result


def _apply(
    frame: Frame, node: ast.expr | ast.stmt, left: Operand, right: Operand, operator: ast.AST
) -> Value:
    one, other = left[0], right[0]
    if type(one) is Sequence or type(other) is Sequence:
        return _on_sequences(one, other, operator)
    kinds = widened(one), widened(other)
    if TEXT in kinds or type(one) is Device:
        return one if type(one) is Device and type(operator) in (ast.Add, ast.Mod) else TEXT
    if not isinstance(one, Placed) and not isinstance(other, Placed):
        return ARRAY if ARRAY in kinds else SHAPE if SHAPE in kinds else NUMBER
    is_update = type(node) is ast.AugAssign and (type(one) is Tensor or is_tensor(one, frame.block))
    # `totals[i] += x` adds to a list's element and stores the sum: no tensor is updated.
    if type(node) is ast.AugAssign and type(one) is Tensor and not one.certain:
        is_update = False
    if type(operator) is ast.MatMult and Tensor in (type(one), type(other)):
        prove_tensor(one, frame.block)
        prove_tensor(other, frame.block)
    entries = getattr(one, "entries", ()) if type(node) is ast.AugAssign else ()
    if type(one) is Tensor and _is_plain_arithmetic(node, other):
        left = one.without_entries(), left[1]
    result = meetings.combine(
        frame,
        node,
        (left, right),
        scalars_pass=type(operator) is not ast.MatMult,
        in_place=is_update,
    )
    if type(operator) is ast.MatMult and result.rank == 1:
        result.rank = None
    if is_tensor(one, frame.block) or is_tensor(other, frame.block):
        result.entries = entries
        return result
    if type(one) is Tensor or type(other) is Tensor:
        result.certain, result.entries = False, entries or getattr(one, "entries", ())
        return result
    if ARRAY in kinds:
        return ARRAY
    unknown = Unknown(result.place, result.rank)
    unknown.basis = one if type(one) is Unknown else other if type(other) is Unknown else None
    if NUMBER in kinds:
        unknown.same_kind_as = unknown.basis
    unknown.has_shape = getattr(one, "has_shape", False) or getattr(other, "has_shape", False)
    return unknown


def _is_plain_arithmetic(node: ast.AST, other: Value) -> bool:
    """Whether this would work just as well on a Python number as on a tensor."""
    return type(node) is ast.AugAssign or widened(other) is NUMBER


def _on_sequences(one: Value, other: Value, operator: ast.AST) -> Value:
    sequences = [side for side in (one, other) if type(side) is Sequence]
    if type(one) is Tensor or type(other) is Tensor or ARRAY in (one, other):
        return one if type(other) is Sequence else other
    if (
        type(operator) is ast.Add
        and all(s.items is not None for s in sequences)
        and len(sequences) == 2
    ):
        return Sequence(
            [item for s in sequences for item in s.items or ()], None, sequences[0].is_list
        )
    rest: Value | None = None
    if type(operator) is ast.Add and len(sequences) == 1 and SHAPE not in (one, other):
        rest = Unknown()
    for sequence in sequences:
        rest = join_optional(rest, element_of(sequence))
    return Sequence(None, rest and widened(rest), sequences[0].is_list)


def unary(frame: Frame, node: ast.UnaryOp) -> Value:
    value = expressions.evaluate(frame, node.operand)
    if type(node.op) is ast.Not:
        outcome = branches.truth(value)
        return NUMBER if outcome is None else FALSE if outcome else TRUE
    if type(value) is Constant and type(node.op) is ast.USub and type(value.value) is int:
        return Constant(-value.value)
    return widened(value)


def compare(frame: Frame, node: ast.Compare) -> Value:
    left = expressions.evaluate(frame, node.left)
    rights = [expressions.evaluate(frame, part) for part in node.comparators]
    operator, right = node.ops[0], rights[0]
    if type(operator) in (ast.Is, ast.IsNot) and right is NONE:
        is_none = _is_none(left)
        if is_none is not None:
            return TRUE if is_none == (type(operator) is ast.Is) else FALSE
    if (
        left is HOST_TYPE
        and type(node.comparators[0]) is ast.Constant
        and type(operator) in _EQUALITY
    ):
        is_equal = getattr(right, "value", None) == "cpu"
        return TRUE if is_equal == (type(operator) is ast.Eq) else FALSE
    if left is FIRST_COUNT and getattr(right, "value", None) == 0 and len(rights) == 1:
        return TRUE if type(operator) in (ast.Eq, ast.GtE, ast.LtE) else FALSE
    if len(rights) > 1 or isinstance(operator, _NOT_ELEMENTWISE):
        return NUMBER
    if Device in (type(left), type(right)) or Sequence in (type(left), type(right)):
        return NUMBER
    result = _apply(frame, node, (left, node.left), (right, node.comparators[0]), operator)
    if type(result) is Tensor:
        result.has_graph = False
    return NUMBER if result in (TEXT, SHAPE) else result


def _is_none(value: Value) -> bool | None:
    if type(value) is Constant:
        return value.value is None
    if type(value) is Tensor and any(
        o.step is OriginKind.ATTRIBUTE for o in origins_of(value.place)
    ):
        return None  # other code may have cleared it
    return False if getattr(value, "certain", False) or type(value) is Loader else None
