"""Baidu's warp-ctc, whose loss takes scores from any device, and all the rest from the host."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance
from placefix.interpreter.operations.escapes import keep_on_host
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Sequence, Unknown, Value

_LOSS = "warpctc_pytorch.CTCLoss"


def _method(_frame: Frame, loss: Instance, name: str, arguments: Arguments) -> Value | None:
    if name == "__call__":
        keep_on_host(Sequence([value for value, _ in arguments][1:]))
        return Unknown()
    return loss if name in ("to", "cuda") else None


OVERLAY = Overlay({_LOSS: lambda *_: Instance(_LOSS)}, methods={_LOSS: _method})
