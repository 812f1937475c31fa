"""Hugging Face's transformers and diffusers."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.frames import Frame
from placefix.interpreter.operations import creation
from placefix.interpreter.operations.models import pretrained
from placefix.interpreter.origins import Conversion
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import SOME, Unknown, Value

_NOT_MODELS = ("Tokenizer", "Processor", "Config", "Extractor", "Collator", "Output")


def _model(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    cls = name.removesuffix(".from_pretrained").removesuffix(".from_config").rpartition(".")[2]
    is_model = cls[0].isupper() and (cls.endswith("Model") or "For" in cls or "Autoencoder" in cls)
    is_other = cls.startswith(("TF", "Flax")) or any(word in cls for word in _NOT_MODELS)
    return pretrained(frame, name, arguments) if is_model and not is_other else None


def _encoding(frame: Frame, arguments: Arguments) -> Value | None:
    """Whatever is called with `return_tensors="pt"` is a tokenizer or a processor."""
    if arguments.constant("return_tensors") != "pt":
        return None
    origin = creation.on_host(frame, Conversion, arguments)
    origin.has_parts = True
    return Unknown((origin,), SOME)


OVERLAY = Overlay(
    functions={"transformers.**.* diffusers.**.*": _model},
    bases={
        "**.*PreTrainedModel **.*ModelMixin": ClassKind(is_model=True, manages_buffers=True),
        "transformers.**.* diffusers.**.*": ClassKind(manages_buffers=True),
    },
    unknown_call=_encoding,
)
