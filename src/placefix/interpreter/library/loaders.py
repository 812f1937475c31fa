"""Datasets, DataLoaders and the batches that they yield."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import Path, keep_on_host, map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, widened
from placefix.interpreter.library import parts, unknown
from placefix.interpreter.places import OriginKind, Place, device_roots, is_chosen, origins_of
from placefix.interpreter.python import calls, classes, functions
from placefix.interpreter.values import (
    ARRAY,
    NONE,
    NUMBER,
    SOME,
    TEXT,
    CallSite,
    Choice,
    Function,
    Instance,
    Loader,
    Mapping,
    Method,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)


def build_loader(frame: Frame, arguments: Arguments) -> Loader:
    assert type(arguments.node) is ast.Call
    dataset, collate = arguments.get(0, "dataset") or Unknown(), arguments.get(None, "collate_fn")
    keep_on_host(dataset)
    call_site = CallSite(arguments.node, frame.snapshot())
    return Loader(call_site, dataset, None if collate is NONE else collate)


def build_dataset(name: str, arguments: Arguments) -> Value:
    assert type(arguments.node) is ast.Call
    first = arguments.get(0, "dataset", "datasets") or Unknown()
    if name.endswith("random_split"):
        return Sequence(None, first)
    if name.endswith("Subset"):
        return first
    dataset = Instance(name, call_site=CallSite(arguments.node, None))
    if name.endswith("TensorDataset") and not arguments.spread:
        dataset.contents = Sequence([value for value, _ in arguments.positional])
    for value, _ in arguments:
        keep_on_host(value)
    return dataset


def batch_of(frame: Frame, loader: Loader, node: ast.expr) -> Value:
    origin = frame.origin(OriginKind.BATCH, node, loader)
    if origin.loader is None:
        origin.loader = loader
        loader.batches.append(origin)
    was_muted, frame.is_muted = frame.is_muted, True  # datasets and collate_fn belong on the host
    sample = sample_of(frame, loader.dataset, node)
    if loader.collate is not None:
        samples = Sequence(None, sample, is_list=True)
        sample = calls.call(frame, loader.collate, indirect(node, samples))
    frame.is_muted = was_muted
    keep_on_host(sample)

    def collate(value: Value, _path: Path) -> Value:
        if type(value) is Tensor and device_roots(value.place):
            return Tensor(device_roots(value.place), SOME)
        if type(value) is Unknown and is_chosen(value.place):
            return value
        if type(value) is Instance and value.cls:
            loader.yields_objects = True
            loader.hides_tensors |= not classes.find_member(value.cls, "to")
        is_stacked = loader.collate is None and (value is ARRAY or widened(value) is NUMBER)
        if type(value) is Tensor or is_stacked:
            return Tensor((origin,), SOME)
        if widened(value) is TEXT:
            return Sequence(None, TEXT, is_list=True)
        return Unknown((origin,), SOME) if type(value) in (Unknown, Instance, Choice) else value

    return map_leaves(sample, collate)


def sample_of(frame: Frame, dataset: Value, node: ast.expr) -> Value:
    if type(dataset) is Instance and dataset.contents is not None:
        return dataset.contents
    if type(dataset) is Instance and dataset.cls is not None:
        method = classes.find_member(dataset.cls, "__getitem__")
        if type(method) is Function:
            bound = Method(dataset, method.name, method)
            return functions.call(frame, bound, Arguments(node, [(NUMBER, None)]))
    if type(dataset) is Sequence:
        return element_of(dataset) or Unknown()
    return dataset if type(dataset) is Tensor else Unknown()


def is_loaded(place: Place) -> bool:
    """Whether this is, or lies in, a batch, a tokenizer's output or a loaded file."""
    origins = origins_of(place)
    return len(origins) == 1 and origins[0].holds_parts


def as_part(frame: Frame, value: Value, node: ast.expr, name: str | None = None) -> Value:
    """Give an item of a batch an origin of its own, so that it can be moved alone."""
    if not isinstance(value, Tensor | Unknown) or not is_loaded(value.place):
        return value
    part = value.at(frame.passing(OriginKind.PART, node, value.place, value))
    origins_of(part.place)[0].name = name
    return part


def call_on_opaque(
    frame: Frame, receiver: Unknown, func: ast.Attribute, arguments: Arguments
) -> Value:
    """A method of something that is not known to be a tensor."""
    name = func.attr
    if name == "item" and not arguments.positional:
        return NUMBER
    if name in ("items", "values") and not arguments.positional:
        item = parts.part_of(frame, receiver, "<any>", is_item=True)
        return Sequence(None, Sequence([TEXT, item]) if name == "items" else item)
    if name == "update" and type(changed := arguments.get(0)) is Mapping:
        for item_key, value in changed.items.items():
            parts.replace_part(frame, receiver, f"[{item_key!r}]", value)
        return NONE
    key = getattr(arguments.get(0), "value", None)
    if name in ("get", "pop") and type(key) is str:
        known = f"[{key!r}]"
        return as_part(
            frame,
            parts.part_of(
                frame, receiver, known if known in (receiver.parts or ()) else f"<{key}>"
            ),
            arguments.node,
        )
    return unknown.call_on_opaque(frame, receiver, func, arguments)


def moved_batch(batch: Value, place: Place) -> Value:
    """What a loader that moves its batches makes of one."""

    def move(value: Value, _path: Path) -> Value:
        if not isinstance(value, Placed):
            return value
        for origin in origins_of(value.place):
            origin.moved = True
        return value.at(place)

    return map_leaves(batch, move)


def single_sample(frame: Frame, dataset: Instance, node: ast.expr) -> Value:
    """`dataset[i]`, which is on the host like a batch."""
    was_muted, frame.is_muted = frame.is_muted, True
    sample = sample_of(frame, dataset, node)
    frame.is_muted = was_muted
    keep_on_host(sample)
    origin = frame.origin(OriginKind.CONVERSION, node)
    origin.holds_parts, origin.is_whole = True, type(sample) is Tensor

    def on_host(value: Value, _path: Path) -> Value:
        is_host = isinstance(value, Placed) and not device_roots(value.place)
        return type(value)((origin,)) if is_host and isinstance(value, Placed) else value

    return map_leaves(sample, on_host)
