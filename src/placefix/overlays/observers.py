"""Loggers, profilers and training helpers, which leave a model where it is."""

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations import unknown
from placefix.interpreter.operations.devices import given_place
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.places import is_chosen
from placefix.interpreter.values import NONE, SOME, Tensor, Unknown, Value
from placefix.overlays.torch.autograd import run_on_example
from placefix.overlays.torch.nn import first_argument


def _summary(frame: Frame, _name: str, arguments: Arguments) -> Value:
    """It runs the model on an input that it builds on the given device."""
    place, model = given_place(frame, arguments) or (), arguments.get(0, "model")
    if model and is_chosen(place):
        frame.call(model, indirect(arguments.node, Tensor(place, SOME)))
    return NONE


OVERLAY = Overlay(
    {
        "logging.**.* loguru.**.* pprint.* wandb.log wandb.Image": lambda *_: Unknown(),
        "apex.parallel.convert_syncbn_model": first_argument,
        "thop.profile": run_on_example,
        "torchsummary.summary": _summary,
        """wandb.watch thop.* ptflops.* fvcore.**.* timm.optim.**.* timm.utils.**.*
        timm.scheduler.**.* torchviz.*""": unknown.leave_models,
    }
)
