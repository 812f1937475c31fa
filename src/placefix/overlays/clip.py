"""OpenAI's CLIP, which loads a model together with the transform that makes its inputs."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import CallSite, Instance, Model
from placefix.interpreter.operations import creation
from placefix.interpreter.operations.devices import place_named
from placefix.interpreter.origins import Conversion
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.places import is_off_host
from placefix.interpreter.values import Sequence, Tensor, Value


def _load(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    device = arguments.operand(1, "device")
    if device is None or not is_off_host(place := place_named(frame, *device)):
        return None
    model = Model(name, call_site=CallSite(arguments.call), place=place, has_weights=True)
    return Sequence([model, Instance("torchvision.transforms.ToTensor")])


def _tokenize(frame: Frame, _name: str, arguments: Arguments) -> Tensor:
    return Tensor((creation.on_host(frame, Conversion, arguments),), 2)


OVERLAY = Overlay({"clip.load": _load, "clip.tokenize": _tokenize})
