"""`torch.distributions`."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations import creation, meetings, unknown
from placefix.interpreter.origins import Deliberate
from placefix.interpreter.proofs import is_tensor
from placefix.interpreter.values import NUMBER, Distribution, Value, widened


def build(frame: Frame, name: str, arguments: Arguments) -> Value:
    short = name.rpartition(".")[2]
    if short == "kl_divergence":
        return meetings.combine(frame, arguments.node, [*arguments])
    if not short[0].isupper() or "transform" in name.lower():
        return unknown.call(frame, arguments)
    if all(widened(value) is NUMBER for value, _ in arguments):
        return Distribution((creation.on_host(frame, Deliberate, arguments),), 0)
    parameters = meetings.combine(frame, arguments.node, [*arguments])
    made = Distribution(parameters.place, parameters.rank)
    for value, node in arguments:
        if isinstance(value, Distribution):
            made.tensor_arguments += value.tensor_arguments
        elif node and is_tensor(value, frame.branch):
            made.tensor_arguments += (node,)
    return made
