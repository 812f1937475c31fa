"""PyTorch Geometric."""

from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.overlay import Overlay

OVERLAY = Overlay(bases={"**.MessagePassing": ClassKind(is_model=True)})
