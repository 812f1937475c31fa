"""Loggers, profilers and training helpers, which leave a model where it is."""

from placefix.interpreter.operations import unknown
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Unknown
from placefix.overlays.torch.nn import first_argument

OVERLAY = Overlay(
    {
        "logging.**.* loguru.**.* pprint.*": lambda *_: Unknown(),
        "apex.parallel.convert_syncbn_model": first_argument,
        """wandb.watch thop.* ptflops.* fvcore.**.* timm.optim.**.* timm.utils.**.*
        timm.scheduler.**.*""": unknown.leave_models,
    }
)
