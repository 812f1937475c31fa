"""Lightning and torchmetrics. A `Trainer` moves a module, and the batches of its steps."""

from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.overlay import Overlay
from placefix.torchapi.names import names

_STEPS = names("training_step validation_step test_step predict_step")

OVERLAY = Overlay(
    bases={
        "**.*LightningModule": ClassKind(is_model=True, steps=_STEPS),
        "**.*Metric": ClassKind(is_model=True),
    }
)
