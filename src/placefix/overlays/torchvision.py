"""torchvision and torchaudio: models, datasets and transforms."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves, map_leaves
from placefix.interpreter.definitions import ClassKind, Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, place_of
from placefix.interpreter.operations import creation, loaders, meetings, unknown
from placefix.interpreter.operations.models import pretrained
from placefix.interpreter.operations.tensors import keep_device
from placefix.interpreter.origins import Conversion
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.places import is_on_host
from placefix.interpreter.values import (
    NONE,
    NUMBER,
    SOME,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
)
from placefix.overlays.torch.compilers import symbolic_trace
from placefix.torchapi.names import names

_MAKE_TENSORS = ("ToTensor", "ToImage")  # out of pictures and arrays
_MAKES_PICTURES = "ToPILImage"
_LABELLED = ("MNIST", "CIFAR10", "CIFAR100", "ImageFolder", "ImageNet", "SVHN", "STL10")
_TENSORS_OF_MNIST = names("data targets train_data test_data train_labels test_labels")
_DATASETS = "torchvision.datasets.**.* torchaudio.datasets.**.*"


def _model(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    parts = name.split(".")
    is_helper = parts[-1].startswith(("get_", "list_")) or "utils" in parts or "Weights" in name
    return None if is_helper else pretrained(frame, name, arguments)


def _on_two_tensors(frame: Frame, _name: str, arguments: Arguments) -> Value:
    result = meetings.combine(frame, arguments.node, arguments.positional[:2])
    result.rank = SOME
    return result


def _grid(frame: Frame, name: str, arguments: Arguments) -> Tensor:
    """One tensor, whether it is given a batch or a list of pictures."""
    return Tensor(keep_device(frame, name, arguments).place, 3)


def _compose(frame: Frame, name: str, arguments: Arguments) -> Value:
    steps = arguments.get(0, "transforms") or Unknown()
    kinds = [step.kind for step in leaves(steps) if isinstance(step, Instance)]
    converts = [kind for kind in kinds if kind.endswith((*_MAKE_TENSORS, _MAKES_PICTURES))]
    return unknown.library_object(frame, converts[-1] if converts else name, arguments)


def _transform(frame: Frame, transform: Instance, name: str, arguments: Arguments) -> Value | None:
    if name != "__call__":
        return None
    picture, kind = arguments.get(0), transform.kind
    if kind.endswith(_MAKES_PICTURES):
        return Unknown()
    if isinstance(picture, Tensor) and not kind.endswith(_MAKE_TENSORS):
        return Tensor(picture.place, SOME)
    if isinstance(picture, Unknown) and is_on_host(picture.place) and picture.rank:
        return Unknown(picture.place, SOME, has_shape=picture.has_shape)
    is_unplaced = not (place_of(picture) and frame.run.is_program)
    if kind.endswith(_MAKE_TENSORS) or (kind.endswith("Compose") and is_unplaced):
        return creation.host_data(frame, arguments)
    return Unknown()


def _pictures(frame: Frame, name: str, arguments: Arguments) -> Value:
    """A data set of transformed pictures, and their labels."""
    dataset = unknown.library_object(frame, name, arguments)
    if (transform := arguments.get(None, "transform")) and name.endswith(_LABELLED):
        dataset.contents = Sequence([_picture(frame, transform, arguments), NUMBER])
    return dataset


def _picture(frame: Frame, transform: Value, arguments: Arguments) -> Value:
    """The project's own transform may give several crops."""
    is_own = isinstance(transform, Function) or (isinstance(transform, Instance) and transform.cls)
    if is_own:
        with frame.on_cpu_path():
            made = frame.call(transform, indirect(arguments.node, Unknown()))
        if isinstance(made, Sequence | Mapping):
            return map_leaves(made, lambda *_: Unknown(has_shape=True))
    return Unknown(has_shape=True)


def _dataset(frame: Frame, dataset: Instance, name: str, arguments: Arguments) -> Value | None:
    if name == "__getattr__" and dataset.kind.endswith("MNIST"):
        is_tensor = constant_of(arguments.get(0)) in _TENSORS_OF_MNIST
        return (
            Tensor((creation.on_host(frame, Conversion, arguments),), SOME) if is_tensor else None
        )
    return loaders.single_sample(frame, dataset, arguments.node) if name == "__getitem__" else None


_NETWORKS = " ".join(
    names("VGG ResNet AlexNet DenseNet MobileNetV2 Inception3", "torchvision.models.**.")
)

OVERLAY = Overlay(
    functions={
        "torchvision.models.get_model": pretrained,
        "torchvision.transforms.functional.to_tensor": creation.from_host_memory,
        "torchvision.transforms.functional.to_pil_image": lambda *_: None,
        "torchvision.transforms.**.Compose": _compose,
        "torchvision.datasets.**.[A-Z]*": _pictures,
        "torchvision.**.create_feature_extractor": symbolic_trace,
        "torchvision.models.**.* torchaudio.models.**.*": _model,
        "torchvision.ops.nms torchvision.ops.box_iou": _on_two_tensors,
        "torchvision.ops.**.[a-z]* torchvision.transforms.functional.*": keep_device,
        "torchvision.utils.make_grid": _grid,
        "torchvision.utils.save_image": lambda *_: NONE,
        "torchvision.**.[A-Z]* torchaudio.**.[A-Z]*": unknown.library_object,
    },
    methods={"torchvision.transforms.**.*": _transform, _DATASETS: _dataset},
    bases={
        _DATASETS: ClassKind(is_dataset=True),
        _NETWORKS: ClassKind(is_model=True, has_layers=True, has_only_layers=True),
        "torchvision.models.detection.**.*": ClassKind(takes_lists=True),
        "torchvision.models.**.*": ClassKind(has_only_layers=True),
    },
)
