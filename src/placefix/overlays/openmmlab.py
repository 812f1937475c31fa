"""OpenMMLab, whose `BaseModule` adds only ways to initialise weights to `nn.Module`."""

from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.overlay import Overlay

OVERLAY = Overlay(bases={"mmengine.**.BaseModule mmcv.**.BaseModule": ClassKind(is_model=True)})
