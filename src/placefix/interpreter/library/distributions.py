"""`torch.distributions` objects, which hold tensors and have no `.to()`."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import widened
from placefix.interpreter.library import creation, meetings, unknown
from placefix.interpreter.places import OriginKind, beginnings_of
from placefix.interpreter.proofs import is_tensor, prove_tensor
from placefix.interpreter.values import NUMBER, SOME, Distribution, Tensor, Value


def call_function(frame: Frame, name: str, arguments: Arguments) -> Value:
    short = name.rpartition(".")[2]
    if short != "kl_divergence" and (not short[0].isupper() or "transform" in name.lower()):
        return unknown.call(frame, NUMBER, arguments)
    if all(widened(value) is NUMBER for value, _ in arguments):
        return Distribution(creation.on_host(frame, OriginKind.DELIBERATE, arguments), 0)
    parameters = meetings.combine(frame, arguments.node, arguments)
    if short == "kl_divergence":
        return parameters
    made = Distribution(parameters.place, parameters.rank)
    made.tensor_arguments = tuple(n for v, n in arguments if n and is_tensor(v, frame.block))
    for value, _ in arguments:
        made.tensor_arguments += getattr(value, "tensor_arguments", ())
    return made


def call_method(
    frame: Frame, receiver: Distribution, func: ast.Attribute, arguments: Arguments
) -> Value:
    if func.attr in ("log_prob", "cdf", "icdf") and (given := arguments.operand(0, "value")):
        prove_tensor(given[0], frame.block)
        return meetings.combine(frame, arguments.node, [(receiver, func.value), given])
    if func.attr in ("expand", "to_event", "mask"):
        return Distribution(receiver.place, SOME if func.attr == "expand" else receiver.rank)
    if func.attr not in ("sample", "rsample", "entropy"):
        return unknown.call(frame, NUMBER, arguments)
    rank = SOME if any(arguments) else receiver.rank
    starts = beginnings_of(receiver.place)
    if receiver.rank == 0 and rank and any(start.step is OriginKind.DELIBERATE for start in starts):
        # Built from Python numbers, which have no device to give.
        return Tensor(creation.on_host(frame, OriginKind.CONVERSION, arguments), rank)
    return Tensor(receiver.place, rank if any(arguments) or rank == 0 else rank and SOME)
