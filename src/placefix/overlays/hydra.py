"""Hydra, which builds objects from configuration files."""

from placefix.interpreter.operations.evidence import product
from placefix.interpreter.overlay import Overlay

OVERLAY = Overlay(
    {"hydra.utils.instantiate": lambda frame, _, arguments: product(frame, arguments)}
)
