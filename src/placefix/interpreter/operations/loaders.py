"""The samples of datasets, and the batches of loaders."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import Keys, containers_in, leaves, map_leaves
from placefix.interpreter.definitions import Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_all
from placefix.interpreter.objects import Batch, Instance, Loader, place_of
from placefix.interpreter.operations.creation import inside
from placefix.interpreter.operations.escapes import keep_on_host
from placefix.interpreter.origins import origins_of
from placefix.interpreter.places import Place, device_roots, is_chosen
from placefix.interpreter.values import (
    ARRAY,
    NUMBER,
    SOME,
    TEXT,
    Choice,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    has_shape,
    options_of,
    other_type,
    widened,
)


def batch_of(frame: Frame, loader: Loader, node: ast.expr) -> Value:
    origin = frame.origin(partial(Batch, loader=loader), node, loader)
    if origin not in loader.batches:
        loader.batches.append(origin)

    sample = _loaded(frame, loader.dataset, loader.collate, node)
    loader.is_opaque = loader.collate is not None and isinstance(sample, Unknown)
    loader.hides_tensors |= any(
        _would_be_spoilt(loader, sample, one) for one in containers_in(sample)
    )
    lives_on_device = any(is_chosen(place_of(leaf)) for leaf in leaves(sample))
    # A sample that is a tensor or a tuple is unpacked, and collated by default into tensors.
    containers = (Other.MAPPING, Other.SEQUENCE) if loader.collate else (Other.MAPPING,)
    stay_as_they_are = (*containers, Other.NONE, Other.TEXT, Other.OBJECT)

    def collated(value: Value, _keys: Keys) -> Value:
        if isinstance(value, Tensor) and device_roots(value.place) and not loader.pins_memory:
            return Tensor(device_roots(value.place), SOME)
        if isinstance(value, Unknown) and is_chosen(value.place):
            return value
        if lives_on_device and isinstance(value, Placed) and not value.place:
            return value  # it may well be with the rest
        if not loader.stacks and value is not ARRAY and not isinstance(value, Tensor):
            return value  # a number stays one
        objects = [one for one in options_of(value) if _is_a_known_object(one)]
        is_unmovable = not all(map(_gives_a_moved_copy, objects))
        loader.yields_objects |= bool(objects)
        loader.hides_tensors |= is_unmovable
        is_stacked = loader.collate is None and (value is ARRAY or widened(value) is NUMBER)
        other = Other.OBJECT if is_unmovable else other_type(value)
        other = other if other in stay_as_they_are else None
        if isinstance(value, Tensor) and other:
            return Tensor((origin,), SOME).as_doubtful(other)
        if isinstance(value, Tensor) or is_stacked:
            return Tensor((origin,), SOME)
        if widened(value) is TEXT:
            return Sequence(None, TEXT, is_list=True)
        if isinstance(value, Unknown | Instance | Choice):
            other = None if other in containers else other
            return Unknown((origin,), SOME, has_shape=has_shape(value), alternative=other)
        return value

    batch = map_leaves(sample, collated)
    rest = sample.rest if isinstance(sample, Sequence) and loader.collate else None
    loader.has_mixed_fields = isinstance(rest, Tensor) and not rest.is_certain
    if loader.collate or not isinstance(batch, Sequence) or not batch.builtin:
        return batch
    items = batch.items and [_as_list(item) if loader.stacks else item for item in batch.items]
    return replace(batch, items=items, builtin="list")


def _as_list(field: Value) -> Value:
    """The default collation makes one of a tuple."""
    if isinstance(field, Sequence) and field.builtin == "tuple":
        return replace(field, is_list=True, builtin="list")
    return field


def _would_be_spoilt(loader: Loader, sample: Value, part: Sequence | Mapping) -> bool:
    """By a wrapper, which takes a `to` for a method, and makes a plain copy of each container."""
    if isinstance(part, Sequence) and not part.is_list:
        return "to" in part.fields
    is_record = not any(isinstance(one, Placed) or widened(one) is TEXT for one in leaves(part))
    if isinstance(part, Mapping) and part is not sample:
        is_record = not any(isinstance(one, Tensor) for one in leaves(part))
    is_special = isinstance(part, Mapping) and part.is_of_a_subclass
    return is_special or (loader.may_share_samples and is_record)


def _is_a_known_object(value: Value) -> TypeGuard[Instance]:
    """One of the project's classes, or a `SimpleNamespace`."""
    return isinstance(value, Instance) and bool(value.cls or value.kind.endswith("Namespace"))


def _gives_a_moved_copy(sample: Instance) -> bool:
    """A `to` that works in place gives None."""
    method = sample.method("to")
    return method.returns_a_value if method else bool(sample.cls and sample.cls.member("to"))


def single_sample(frame: Frame, dataset: Instance, node: ast.expr) -> Value:
    """`dataset[i]`, which is on the host like a batch."""
    sample, origin = _loaded(frame, dataset, None, node), inside(frame, node)
    origin.is_whole = isinstance(sample, Tensor)

    def on_host(value: Value, _keys: Keys) -> Value:
        if isinstance(value, Placed) and not device_roots(value.place):
            return (Tensor if isinstance(value, Tensor) else Unknown)((origin,))
        return value

    return map_leaves(sample, on_host)


def _loaded(frame: Frame, dataset: Value, collate: Value | None, node: ast.expr) -> Value:
    """Datasets and `collate_fn` belong on the host."""
    with frame.on_cpu_path():
        frame.mode = frame.mode._replace(is_loading=True)
        sample = _sample_of(frame, dataset, node)
        if collate is not None:
            sample = frame.call(collate, indirect(node, Sequence(None, sample, is_list=True)))
    keep_on_host(sample)
    return sample


def _sample_of(frame: Frame, dataset: Value, node: ast.expr) -> Value:
    if isinstance(dataset, Instance) and dataset.contents is not None:
        return dataset.contents
    if isinstance(dataset, Instance) and (method := dataset.method("__getitem__")):
        return frame.call(Method(dataset, method.name, method), Arguments(node, [(NUMBER, None)]))
    if isinstance(dataset, Instance) and (method := dataset.method("__iter__")):
        samples = frame.call(Method(dataset, method.name, method), Arguments(node, []))
        if isinstance(samples, Instance) and (step := samples.method("__next__")):
            return frame.call(Method(samples, step.name, step), Arguments(node, []))
        return (isinstance(samples, Sequence) and element_of(samples)) or Unknown()
    if isinstance(dataset, Choice):
        return join_all(_sample_of(frame, one, node) for one in dataset.options) or Unknown()
    if isinstance(dataset, Sequence):
        return element_of(dataset) or Unknown()
    return dataset if isinstance(dataset, Tensor) else Unknown()


def moved_batch(batch: Value, place: Place) -> Value:
    """What a loader that moves its batches makes of one."""

    def move(value: Value, _keys: Keys) -> Value:
        if not isinstance(value, Placed):
            return value
        for origin in origins_of(value.place):
            origin.note_move()
        return value.at(place)

    return map_leaves(batch, move)
