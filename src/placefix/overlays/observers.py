"""Loggers, profilers and training helpers, which leave a model where it is."""

from placefix.interpreter.operations import unknown
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Unknown
from placefix.overlays.torch.autograd import run_on_example
from placefix.overlays.torch.nn import first_argument

OVERLAY = Overlay(
    {
        "logging.**.* loguru.**.* pprint.* wandb.log wandb.Image": lambda *_: Unknown(),
        "apex.parallel.convert_syncbn_model": first_argument,
        "thop.profile": run_on_example,
        """wandb.watch thop.* ptflops.* fvcore.**.* timm.optim.**.* timm.utils.**.*
        timm.scheduler.**.*""": unknown.leave_models,
    }
)
