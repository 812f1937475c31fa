"""Gradients, and the code that changes how they are computed."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, place_of
from placefix.interpreter.operations import meetings
from placefix.interpreter.operations.escapes import note_gradient
from placefix.interpreter.origins import origins_in
from placefix.interpreter.proofs import prove_tensor
from placefix.interpreter.values import (
    FALSE,
    NONE,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    rank_of,
)


def gradients(frame: Frame, _name: str, arguments: Arguments) -> Value:
    given = filter(None, (arguments.operand(0, "outputs"), arguments.operand(2, "grad_outputs")))
    outputs = meetings.combine(frame, arguments.node, meetings.tensors_among(given))
    first = next(iter(leaves(arguments.get(1, "inputs") or NONE)), NONE)
    for origin in origins_in(arguments.get(1, "inputs") or NONE):
        origin.usage.is_differentiated = True
    has_graph = arguments.constant("create_graph") is True
    return Sequence(
        None, Tensor(place_of(first) or outputs.place, rank_of(first), has_graph=has_graph)
    )


def variable(frame: Frame, _name: str, arguments: Arguments) -> Value:
    data = arguments.get(0, "data") or Unknown()
    prove_tensor(data, frame.branch)
    if isinstance(data, Placed) and arguments.get(1, "requires_grad") not in (None, FALSE):
        note_gradient(data)
    return data


def checkpoint(frame: Frame, _name: str, arguments: Arguments) -> Value:
    inner = Arguments(arguments.node, arguments.positional[1:], {}, arguments.spread, True)
    return frame.call(arguments.get(0) or NONE, inner)


def run_on_example(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`torch.jit.trace(model, x)` and its like call `model(x)`, or `model(*x)` for a tuple."""
    function = arguments.get(0, "func", "model") or NONE
    example = arguments.operand(1, "example_inputs", "args", "inputs")
    inputs = meetings.tensors_among([example] if example else [])
    result = frame.call(function, Arguments(arguments.node, inputs, is_indirect=True))
    if name.startswith("torch.autograd.") and example and isinstance(example[0], Tensor):
        return Tensor(place_of(result))
    return function if name == "torch.jit.trace" else Unknown()


def no_grad_method(frame: Frame, _manager: Instance, name: str, _: Arguments) -> Value | None:
    if name == "__enter__":
        frame.mode = frame.mode._replace(no_grad=True)
    return None


def scaler_method(_frame: Frame, _scaler: Instance, name: str, arguments: Arguments) -> Value:
    return (arguments.get(0, "outputs") if name == "scale" else None) or Unknown()


def context_method(_frame: Frame, context: Instance, name: str, given: Arguments) -> Value | None:
    if name != "save_for_backward" or given.spread:
        return None
    context.attributes["saved_tensors"] = Sequence([value for value, _ in given.positional])
    return NONE
