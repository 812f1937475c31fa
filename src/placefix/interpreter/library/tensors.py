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
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import operations
from placefix.torchapi.creation import LIKE_FUNCTIONS, NEW_METHODS
from placefix.torchapi.operations import MOVES

_DIMENSION = ("dim", "axis")


def call_method(
    frame: Frame, receiver: Tensor | Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    name = func.attr
    frame.leaves_device |= name in ("cpu", "numpy")
    if name in MOVES:
        return moves.call_method(frame, receiver, func, arguments)
    if name == "numpy":
        return host.to_numpy(frame, receiver, func, arguments)
    if type(receiver) is Tensor:
        note_tensor_use(receiver)
        prove_tensor(receiver, frame.block)
    elif receiver.tensor_or_none or _only_tensors_have(frame, name, arguments):
        prove_tensor(receiver, frame.block)
    elif name == "size":  # which queues and graphs have too
        assert type(receiver) is Unknown
        receiver.note_shape(frame.block)
    elif not is_tensor(receiver, frame.block) and name not in operations.SHARED_METHODS:
        assert type(receiver) is Unknown
        return loaders.call_on_opaque(frame, receiver, func, arguments)
    if name == "size":
        return NUMBER if arguments.positional or arguments.keywords else SHAPE
    if name == "tolist":
        return Sequence(None, NUMBER, is_list=True) if receiver.rank else Unknown()
    if name in NEW_METHODS:
        return creation.like(frame, name, arguments.after(receiver, func.value))
    result = operate(frame, name, arguments.after(receiver, func.value))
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


def _only_tensors_have(frame: Frame, name: str, arguments: Arguments) -> bool:
    if name == "view":  # numpy's takes a dtype
        return len(arguments.positional) > 1 or widened(arguments.get(0) or TEXT) is NUMBER
    if name == "size":
        return bool(arguments.positional) or frame.is_in_model
    if name in operations.SHARED_METHODS:
        return "dim" in arguments.keywords or "keepdim" in arguments.keywords or name == "float"
    return name in operations.TENSOR_ONLY_METHODS


def call_function(frame: Frame, name: str, arguments: Arguments) -> Value:
    """A function of `torch`, `torch.nn.functional` and the like."""
    if name.startswith(("is_", "get_", "set_", "_", "are_")) or name in operations.NOT_OPERATIONS:
        return NUMBER if name.startswith("is_") else Unknown()
    if not name[0].islower():
        return unknown.call(frame, Unknown(), arguments)
    first = arguments.get(0, "input")
    if first is not None and name not in operations.TAKES_A_NUMBER_FIRST and name != "einsum":
        for value in leaves(first):
            if type(value) is Unknown or (type(value) is Tensor and not value.certain):
                prove_tensor(value, frame.block)
    if name in LIKE_FUNCTIONS:
        return creation.like(frame, name, arguments)
    takes_two = name in operations.NO_HOST_SCALARS or name in operations.LOSSES
    if takes_two and name not in operations.ADDS_DIMENSIONS and (second := arguments.get(1)):
        prove_tensor(second if name != "gather" else arguments.get(2) or second, frame.block)
    return operate(frame, name, arguments)


def operate(frame: Frame, name: str, arguments: Arguments) -> Value:
    in_place = name.endswith("_")
    name = name.rstrip("_")
    if name in operations.TO_NUMBER:
        return NUMBER
    sizes = [
        operand for key, operand in arguments.keywords.items() if key in operations.SIZE_KEYWORDS
    ]
    operands = list(meetings.tensors_among(o for o in arguments if o not in sizes))
    if name in operations.FIRST_DECIDES:
        if name in ("tensor_split", "ctc_loss"):
            for value, _ in operands[1 if name == "tensor_split" else 2 :]:
                keep_on_host(value)
        operands = operands[:1]
    elif name in ("cat", "stack", "concat"):
        operands = list(meetings.tensors_among(arguments.positional[:1] or arguments))
    scalars_pass = name not in operations.NO_HOST_SCALARS
    result = meetings.combine(
        frame, arguments.node, operands, scalars_pass=scalars_pass, in_place=in_place
    )
    for origin in origins_of(result.place) if name in operations.RANDOM else ():
        origin.is_random = True
    if "generator" in arguments.keywords:
        keep_on_host(result)
    if name in operations.COMPARES_TO_BOOL:
        return NUMBER
    result.has_graph &= name not in operations.CUTS_GRAPH
    result.rank = _rank_after(name, arguments, result.rank)
    return Sequence(None, result) if _has_several_results(name, arguments) else result


def _has_dimension(arguments: Arguments) -> bool:
    second = arguments.get(1, *_DIMENSION)
    return second is not None and (type(second) is Sequence or widened(second) is NUMBER)


def _has_several_results(name: str, arguments: Arguments) -> bool:
    if name in operations.SEVERAL_RESULTS_ALONG_A_DIMENSION:
        return _has_dimension(arguments) or "dim" in arguments.keywords
    if name == "where":
        return len(arguments.positional) == 1 and not arguments.keywords
    if name in ("unique", "nonzero", "unique_consecutive"):
        return any(key.startswith(("return_", "as_tuple")) for key in arguments.keywords)
    return name in operations.SEVERAL_RESULTS


def _rank_after(name: str, arguments: Arguments, rank: int | None) -> int | None:
    if name in operations.LOSSES:
        return (
            0
            if arguments.constant("reduction") in ("mean", "sum")
            or "reduction" not in arguments.keywords
            else None
        )
    if name in operations.REDUCTIONS:
        second = arguments.get(1, *_DIMENSION)
        if second is None or name in ("dot", "dist"):
            return 0
        if isinstance(second, Placed) and name in ("max", "min") and type(second) is Tensor:
            return rank
        if arguments.constant("keepdim") is True:
            return rank
        if rank and rank > 0 and type(second) is not Sequence:
            return rank - 1
        dimension = getattr(second, "value", None)
        return SOME if type(dimension) is int and dimension not in (0, -1) else None
    if name == "unsqueeze" and rank is not None and rank >= 0:
        return rank + 1
    if name in ("view", "reshape", "expand") and len(arguments.positional) > 2:
        return SOME if arguments.spread else len(arguments.positional) - 1
    if name.endswith("_as") and getattr(arguments.get(1), "rank", None) == 0:
        return 0
    if name in operations.ADDS_DIMENSIONS or name == "meshgrid":
        return SOME
    if name in operations.MAY_DROP_DIMENSIONS or name == "unbind":
        return SOME if rank and (rank > 2 or (rank == SOME and name != "squeeze")) else None
    return rank
