"""timm, segmentation_models_pytorch and MONAI, which build models by name."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Model
from placefix.interpreter.operations.models import pretrained
from placefix.interpreter.overlay import Overlay


def _returning_a_tensor(frame: Frame, name: str, arguments: Arguments) -> Model:
    model = pretrained(frame, name, arguments)
    model.returns_tensor = True
    return model


OVERLAY = Overlay(
    {
        "timm.create_model timm.models.create_model": _returning_a_tensor,
        "segmentation_models_pytorch.create_model": _returning_a_tensor,
        "segmentation_models_pytorch.[A-Z]*": _returning_a_tensor,
        "monai.networks.nets.**.[A-Z]*": pretrained,
    }
)
