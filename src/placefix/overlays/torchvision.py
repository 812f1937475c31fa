"""torchvision and torchaudio: models, datasets and transforms."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, place_of
from placefix.interpreter.operations import creation, loaders, unknown
from placefix.interpreter.operations.models import pretrained
from placefix.interpreter.operations.tensors import keep_device
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import SOME, Tensor, Unknown, Value

_MAKE_TENSORS = ("Compose", "ToTensor", "PILToTensor")  # out of pictures and arrays
_DATASETS = "torchvision.datasets.**.* torchaudio.datasets.**.*"


def _model(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    parts = name.split(".")
    is_helper = parts[-1].startswith(("get_", "list_")) or "utils" in parts or "Weights" in name
    return None if is_helper else pretrained(frame, name, arguments)


def _transform(frame: Frame, transform: Instance, name: str, arguments: Arguments) -> Value | None:
    if name != "__call__":
        return None
    if isinstance(picture := arguments.get(0), Tensor):
        return Tensor(picture.place, SOME)
    if transform.kind.endswith(_MAKE_TENSORS) and not (place_of(picture) and frame.run.is_program):
        return creation.host_data(frame, arguments)
    return Unknown()


def _dataset(frame: Frame, dataset: Instance, name: str, arguments: Arguments) -> Value | None:
    return loaders.single_sample(frame, dataset, arguments.node) if name == "__getitem__" else None


OVERLAY = Overlay(
    functions={
        "torchvision.models.get_model": pretrained,
        "torchvision.transforms.functional.to_tensor": creation.from_host_memory,
        "torchvision.transforms.functional.to_pil_image": lambda *_: None,
        "torchvision.models.**.* torchaudio.models.**.*": _model,
        "torchvision.ops.**.[a-z]* torchvision.transforms.functional.*": keep_device,
        "torchvision.**.[A-Z]* torchaudio.**.[A-Z]*": unknown.library_object,
    },
    methods={"torchvision.transforms.**.*": _transform, _DATASETS: _dataset},
    bases={_DATASETS: ClassKind(is_dataset=True)},
)
