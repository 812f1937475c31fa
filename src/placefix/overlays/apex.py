"""NVIDIA's apex, which casts and wraps a model but leaves it where it is."""

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Model
from placefix.interpreter.operations import layers
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import NONE, Sequence, Value


def _initialize(frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    given, optimizers = arguments.get(0, "models"), arguments.get(1, "optimizers") or NONE
    for model in (leaf for leaf in leaves(given or NONE) if isinstance(leaf, Model)):
        layers.call_method(frame, model, "half", arguments)
    return given if given is None or optimizers is NONE else Sequence([given, optimizers])


def _same_model(_frame: Frame, _name: str, arguments: Arguments) -> Value | None:
    return arguments.get(0, "module")


OVERLAY = Overlay(
    {
        "apex.amp.initialize": _initialize,
        "apex.parallel.DistributedDataParallel apex.parallel.convert_syncbn_model": _same_model,
    }
)
