"""Tensor methods and the functions of `torch`."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import keep_on_host, leaves, note_tensor_use
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import widened
from placefix.interpreter.library import creation, host, loaders, meetings, moves, unknown
from placefix.interpreter.places import origins_of
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import (
    NUMBER,
    SHAPE,
    SOME,
    TEXT,
    Constant,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import operations
from placefix.torchapi.operation import Method, Operation, Placement, Rank, Returns

_DIMENSION = ("dim", "axis")


def call_method(
    frame: Frame, receiver: Tensor | Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    operation = operations.operation(func.attr)
    frame.leaves_device |= operation.placement is Placement.HOST
    if operation.moves:
        return moves.call_method(frame, receiver, func, arguments)
    if operation.returns is Returns.ARRAY:
        return host.to_numpy(frame, receiver, func, arguments)
    if type(receiver) is Tensor:
        note_tensor_use(receiver)
        prove_tensor(receiver, frame.block)
    elif receiver.tensor_or_none or _only_tensors_have(frame, operation, arguments):
        prove_tensor(receiver, frame.block)
    elif operation.returns is Returns.SHAPE:  # queues and graphs have a size too
        assert type(receiver) is Unknown
        receiver.note_shape(frame.block)
    elif not is_tensor(receiver, frame.block) and operation.method is not Method.SHARED:
        assert type(receiver) is Unknown
        return loaders.call_on_opaque(frame, receiver, func, arguments)
    if operation.returns is Returns.SHAPE:
        return NUMBER if arguments.positional or arguments.keywords else SHAPE
    if operation.returns is Returns.LIST:
        return Sequence(None, NUMBER, is_list=True) if receiver.rank else Unknown()
    if operation.placement is Placement.LIKE:
        return creation.like(frame, func.attr, arguments.after(receiver, func.value))
    result = operate(frame, operation, arguments.after(receiver, func.value))
    if (
        type(receiver) is Unknown
        and type(result) is Tensor
        and not is_tensor(receiver, frame.block)
    ):
        doubtful = Unknown(result.place, result.rank)
        doubtful.basis = doubtful.same_kind_as = receiver
        doubtful.has_shape = True
        return doubtful
    return result


def _only_tensors_have(frame: Frame, operation: Operation, arguments: Arguments) -> bool:
    match operation.method:
        case Method.TENSOR_ONLY_WITH_INTEGERS if operation.returns is Returns.SHAPE:
            return bool(arguments.positional) or frame.is_in_model
        case Method.TENSOR_ONLY_WITH_INTEGERS:
            return len(arguments.positional) > 1 or widened(arguments.get(0) or TEXT) is NUMBER
        case Method.SHARED:
            return "dim" in arguments.keywords or "keepdim" in arguments.keywords
    return operation.method is Method.TENSOR_ONLY


def call_function(frame: Frame, name: str, arguments: Arguments) -> Value:
    """A function of `torch`, `torch.nn.functional` and the like."""
    operation = operations.function(name)
    if operation.returns is Returns.OTHER:
        return Unknown()
    if not name[0].islower():
        return unknown.call(frame, Unknown(), arguments)
    for position in operation.tensor_arguments:
        argument = arguments.get(position) if position else arguments.get(0, "input")
        for value in leaves(argument) if argument is not None else ():
            if type(value) is Unknown or (type(value) is Tensor and not value.certain):
                prove_tensor(value, frame.block)
    if operation.placement is Placement.LIKE:
        return creation.like(frame, name, arguments)
    return operate(frame, operation, arguments)


def operate(frame: Frame, operation: Operation, arguments: Arguments) -> Value:
    if operation.returns is Returns.NUMBER and len(operation.tensor_arguments) < 2:
        return NUMBER
    for parameter in operation.host_arguments:
        if argument := arguments.get(*parameter):
            keep_on_host(argument)
    sizes = [
        operand for key, operand in arguments.keywords.items() if key in operations.SIZE_KEYWORDS
    ]
    operands = list(meetings.tensors_among(o for o in arguments if o not in sizes))
    if operation.placement is Placement.FIRST:
        operands = operands[:1]
    elif operation.placement is Placement.LIST:
        operands = list(meetings.tensors_among(arguments.positional[:1] or arguments))
    result = meetings.combine(
        frame,
        arguments.node,
        operands,
        scalars_pass=operation.host_scalars_pass,
        in_place=operation.in_place,
    )
    for origin in origins_of(result.place) if operation.is_random else ():
        origin.is_random = True
    if "generator" in arguments.keywords:
        keep_on_host(result)
    if operation.returns is Returns.NUMBER:
        return NUMBER
    result.has_graph &= not operation.cuts_graph
    result.rank = _rank_after(operation, arguments, result.rank)
    return Sequence(None, result) if _has_several_results(operation, arguments) else result


def _has_dimension(arguments: Arguments) -> bool:
    second = arguments.get(1, *_DIMENSION)
    return second is not None and (type(second) is Sequence or widened(second) is NUMBER)


def _has_several_results(operation: Operation, arguments: Arguments) -> bool:
    match operation.returns:
        case Returns.VALUES_AND_INDICES_ALONG_DIM:
            return _has_dimension(arguments) or "dim" in arguments.keywords
        case Returns.SEVERAL_IF_UNARY:
            return len(arguments.positional) == 1 and not arguments.keywords
        case Returns.SEVERAL_ON_REQUEST:
            return any(key.startswith(("return_", "as_tuple")) for key in arguments.keywords)
    return operation.returns in (Returns.SEVERAL, Returns.VALUES_AND_INDICES)


def _rank_after(operation: Operation, arguments: Arguments, rank: int | None) -> int | None:
    match operation.rank:
        case Rank.SAME:
            return rank
        case Rank.ZERO:
            return 0
        case Rank.LOSS:
            is_default = "reduction" not in arguments.keywords
            return 0 if is_default or arguments.constant("reduction") in ("mean", "sum") else None
        case Rank.REDUCED:
            return _reduced_rank(operation, arguments, rank)
        case Rank.ONE_MORE if rank is not None and rank >= 0:
            return rank + 1
        case Rank.OF_SIZES if len(arguments.positional) > 2 and not arguments.spread:
            return len(arguments.positional) - 1
        case Rank.OF_SECOND if isinstance(other := arguments.get(1), Placed) and other.rank == 0:
            return 0
        case Rank.MAY_DROP:
            return SOME if rank and (rank > 2 or rank == SOME) else None
        case Rank.SQUEEZED:
            return SOME if rank and rank > 2 else None
        case Rank.UNKNOWN:
            return None
    return SOME


def _reduced_rank(operation: Operation, arguments: Arguments, rank: int | None) -> int | None:
    dim = arguments.get(operation.dim_position, *_DIMENSION)
    if dim is None:
        return 0
    is_pairwise = type(dim) is Tensor and operation.returns is Returns.VALUES_AND_INDICES_ALONG_DIM
    if is_pairwise or arguments.constant("keepdim") is True:
        return rank
    if rank and rank > 0 and type(dim) is not Sequence:
        return rank - 1
    index = dim.value if type(dim) is Constant else None
    return SOME if type(index) is int and index not in (0, -1) else None
