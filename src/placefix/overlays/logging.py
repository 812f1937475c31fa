"""Loggers and helpers that only look at what they are given, and so leave a model where it is."""

from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import Unknown

OVERLAY = Overlay(
    {"logging.**.* loguru.**.* pprint.* wandb.watch timm.optim.**.[a-z]*": lambda *_: Unknown()}
)
