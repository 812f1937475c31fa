"""torchdiffeq, whose solvers call a function on the device of the state that they start from."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations.escapes import hand_over
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import NONE, SOME, Tensor, Value


def _solve(frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    function, start = arguments.get(0, "func"), arguments.get(1, "y0")
    if function is None or not isinstance(start, Tensor):
        return None
    hand_over(frame, arguments.get(2, "t") or NONE)  # the solver moves the times itself
    frame.call(function, indirect(arguments.node, Tensor(start.place, 0), start))
    return Tensor(start.place, SOME, has_graph=not frame.mode.no_grad)


OVERLAY = Overlay({"torchdiffeq.odeint torchdiffeq.odeint_adjoint": _solve})
