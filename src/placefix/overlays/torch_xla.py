"""PyTorch/XLA."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations import unknown
from placefix.interpreter.operations.devices import accelerator
from placefix.interpreter.operations.iteration import pass_through
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Value
from placefix.overlays.torch.files import save


def _device_loader(frame: Frame, name: str, arguments: Arguments) -> Value:
    loader = pass_through(frame, name, arguments)
    loader.place = accelerator("xla").place
    return loader


OVERLAY = Overlay(
    {
        "torch_xla.device torch_xla.core.xla_model.xla_device": lambda *_: accelerator("xla"),
        "torch_xla.core.xla_model.save": save,
        "torch_xla.**.MpDeviceLoader torch_xla.**.ParallelLoader": _device_loader,
        "torch_xla.**.[A-Z]*": unknown.library_object,
        "torch_xla.**.*": lambda frame, _name, arguments: unknown.call(frame, arguments),
    }
)
