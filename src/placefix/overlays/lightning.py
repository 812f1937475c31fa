"""Lightning and torchmetrics."""

from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.overlay import Overlay

OVERLAY = Overlay(bases={"**.*LightningModule **.*Metric": ClassKind(is_model=True)})
