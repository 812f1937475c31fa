"""PyTorch Geometric, whose graphs hold tensors and have a `.to()` of their own."""

from __future__ import annotations

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, Loader, Model, place_of
from placefix.interpreter.operations import creation, parts, unknown
from placefix.interpreter.operations.models import pretrained
from placefix.interpreter.overlay import Overlay
from placefix.interpreter.values import NONE, NUMBER, SLICE, SOME, Sequence, Unknown, Value, widened
from placefix.overlays.torch.data import loader
from placefix.torchapi.names import names

_EDGE_FUNCTIONS = "dropout_adj dropout_edge add_self_loops remove_self_loops to_undirected"
_DATASETS = "torch_geometric.datasets.**.[A-Z]*"


def _convolution(frame: Frame, name: str, arguments: Arguments) -> Model:
    layer = pretrained(frame, name, arguments)
    layer.returns_tensor, layer.learns = True, False  # a few have no parameters
    return layer


def _dataset(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    """It is on the host, unless it has a transform that may move the graphs."""
    transforms = (arguments.get(None, key) or NONE for key in ("transform", "pre_transform"))
    kinds = [
        step.kind if isinstance(step, Instance) else "" for step in transforms if step is not NONE
    ]
    is_on_host = all(kind and not kind.endswith(("ToDevice", "Compose")) for kind in kinds)
    return unknown.library_object(frame, name, arguments) if is_on_host else None


def _dataset_method(
    frame: Frame, dataset: Instance, name: str, arguments: Arguments
) -> Value | None:
    if name == "__getitem__" and widened(arguments.get(0) or NONE) is NUMBER:
        graph = Unknown((creation.inside(frame, arguments.node),), SOME, has_shape=True)
        return parts.as_part(frame, graph, arguments.node)
    return dataset if name == "shuffle" or arguments.get(0) is SLICE else None


def _on_edges(_frame: Frame, _name: str, arguments: Arguments) -> Unknown:
    """Other edges, or a tuple that starts with them, where the given ones are."""
    return Unknown(place_of(arguments.get(0, "edge_index")), SOME)


def _loader(frame: Frame, name: str, arguments: Arguments) -> Loader | None:
    graphs = arguments.get(0, "dataset")
    if not isinstance(graphs, Instance) or not graphs.kind.startswith("torch_geometric."):
        return None
    batches = loader(frame, name, arguments)
    batches.dataset, batches.yields_objects = Sequence(None, Unknown(has_shape=True)), True
    return batches


OVERLAY = Overlay(
    functions={
        "torch_geometric.nn.**.[A-Z]*Conv": _convolution,
        "torch_geometric.transforms.[A-Z]*": unknown.library_object,
        "torch_geometric.loader.DataLoader torch_geometric.data.DataLoader": _loader,
        " ".join(names(_EDGE_FUNCTIONS, "torch_geometric.utils.")): _on_edges,
        _DATASETS: _dataset,
    },
    methods={_DATASETS: _dataset_method},
    bases={"**.MessagePassing": ClassKind(is_model=True)},
)
