"""The methods of `torch.distributions` objects, which hold tensors and have no `.to()`."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations import creation, meetings, unknown
from placefix.interpreter.origins import Conversion, was_sent_to_host
from placefix.interpreter.proofs import prove_tensor
from placefix.interpreter.values import SOME, Distribution, Tensor, Value


def call_method(
    frame: Frame, receiver: Distribution, func: ast.Attribute, arguments: Arguments
) -> Value:
    if func.attr in ("log_prob", "cdf", "icdf") and (given := arguments.operand(0, "value")):
        prove_tensor(given[0], frame.branch)
        return meetings.combine(frame, arguments.node, [(receiver, func.value), given])
    if func.attr in ("expand", "to_event", "mask"):
        return Distribution(receiver.place, SOME if func.attr == "expand" else receiver.rank)
    if func.attr not in ("sample", "rsample", "entropy"):
        return unknown.call(frame, arguments)
    if not any(arguments):
        return Tensor(receiver.place, receiver.rank and SOME)
    is_from_numbers = was_sent_to_host(receiver.place)
    if receiver.rank == 0 and is_from_numbers:  # which have no device to give
        return Tensor((creation.on_host(frame, Conversion, arguments),), SOME)
    return Tensor(receiver.place, SOME)
