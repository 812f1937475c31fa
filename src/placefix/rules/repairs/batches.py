"""Wraps a DataLoader so that it yields its batches on the device."""

from __future__ import annotations

from placefix.interpreter.definitions import Class
from placefix.interpreter.objects import Batch
from placefix.interpreter.origins import Origin
from placefix.interpreter.places import Place
from placefix.interpreter.values import Value
from placefix.model.changes import AddDefinition, Change, Wrap
from placefix.placement.anchors import anchors_for
from placefix.placement.facts import PlacementFacts
from placefix.placement.validity import is_always_valid
from placefix.rules.repairs.spelling import spell

_NAME = "DeviceLoader"
_CLASS = '''\
class {name}:
    """Yields a loader's batches on a device."""

    def __init__(self, loader, device):
        self.loader = loader
        self.device = device

    def __iter__(self):
        return (self._move(batch) for batch in self.loader)

    def __len__(self):
        return len(self.loader)

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, {q}loader{q}), name)

    def _move(self, item):
        if hasattr(item, {q}to{q}):
            return item.to(self.device)
        if isinstance(item, {mapping}):
            return {{key: self._move(value) for key, value in item.items()}}
        if isinstance(item, (list, tuple)):
            moved = [self._move(value) for value in item]
            return item._make(moved) if hasattr(item, {q}_make{q}) else type(item)(moved)
        return item
'''


def wrap_loader(facts: PlacementFacts, batch: Origin, place: Place) -> list[Change] | None:
    """Wrap the loader where it is built if this is its only loop, and else at the loop."""
    assert isinstance(batch, Batch)
    loader, contexts = batch.loader, facts.contexts_of(batch)
    if loader.hides_tensors or not all(_moves_whole(facts, other) for other in contexts):
        return None
    sites = [(batch.node, batch.snapshot)] if batch.is_whole else []
    is_only_use = all(other.node is batch.node for other in loader.batches) and not loader.escapes
    is_only_loader = all(isinstance(other, Batch) and other.loader is loader for other in contexts)
    call_site = loader.call_site
    if (
        is_only_use
        and call_site.snapshot
        and call_site.returned_by is None
        and (is_only_loader or not sites)
    ):
        sites.insert(0, (call_site.node, call_site.snapshot))
    for node, snapshot in sites:
        anchors = anchors_for(snapshot, place)
        if node is batch.node:
            anchors = [a for a in anchors if is_always_valid(facts, batch, a)]
        if not anchors:
            continue
        file, module = snapshot.file, snapshot.context.module
        mapping, imports = spell(module, "collections.abc.Mapping")
        name = _NAME
        while name in module.variables and not _is_ours(module.variables[name]):
            name = f"_{name}"
        wrap = Wrap(file, node, f"{name}(", f", {anchors[0].code})")
        if name in module.variables:
            return [wrap]
        code = _CLASS.format(name=name, q=file.quote, mapping=mapping)
        return [wrap, AddDefinition(file, code, node), *imports]
    return None


def _is_ours(value: Value) -> bool:
    return isinstance(value, Class) and {"_move", "__iter__", "__getattr__"} <= value.members.keys()


def _moves_whole(facts: PlacementFacts, batch: Origin) -> bool:
    """Whether no part of the batch is moved already, and none has to stay on the host."""
    uses = set(facts.downstream(batch))
    return not any(
        use.usage.is_moved
        or use.usage.needs_host
        or use.usage.escapes
        or use.discarded_move
        or {*use.partners} - uses
        for use in uses
    )
