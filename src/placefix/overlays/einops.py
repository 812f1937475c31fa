"""einops, whose functions return a tensor on the device of the one that they are given."""

from placefix.interpreter.operations.tensors import keep_device
from placefix.interpreter.overlay import Overlay

OVERLAY = Overlay({"einops.**.[a-z]*": keep_device})
