"""Wraps a DataLoader so that it yields its batches on the device."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from placefix.interpreter.definitions import Class
from placefix.interpreter.objects import Batch
from placefix.interpreter.origins import Assigned, Origin, Part, beginnings_of, history_of
from placefix.interpreter.places import Place
from placefix.interpreter.values import Value
from placefix.model.changes import AddDefinition, Change, InsertStatement, Wrap
from placefix.placement.anchors import Source, anchors_for
from placefix.placement.causes import Cause, Mismatch
from placefix.placement.facts import PlacementFacts
from placefix.placement.habits import moves_in_loops, moves_several_at_once
from placefix.placement.validity import is_always_valid
from placefix.rules.repairs.origins import repair_at_origin
from placefix.rules.repairs.spelling import spell
from placefix.rules.repairs.uses import once_per_slip, repair
from placefix.semantic.nodes import is_store, start
from placefix.torchapi.names import names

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
_BUILTINS = names("len getattr object hasattr isinstance list tuple type")  # which that reads


def repair_batches(facts: PlacementFacts) -> Iterator[tuple[Mismatch, list[Change] | None]]:
    """Each batch that is not moved, with a repair in the way that the program moves the others."""
    repairs = dict(once_per_slip(facts.caused_by(Cause.BATCH), lambda one: _repair(facts, one)))
    lines: dict[ast.stmt, list[InsertStatement]] = defaultdict(list)
    for change in dict.fromkeys(one for changes in repairs.values() for one in changes or ()):
        if isinstance(change, InsertStatement):
            lines[change.neighbour].append(change)
    passed = (origin for one in repairs for origin in history_of(one.meeting.stray.place))
    parts = sorted((one for one in passed if isinstance(one, Part)), key=lambda p: start(p.node))
    for mismatch, changes in repairs.items():
        model = mismatch.culprit.context.module.source.model
        is_one_line = moves_several_at_once(model) or not moves_in_loops(model)
        match changes:
            case [InsertStatement(neighbour=neighbour)] if is_one_line:
                changes = [_in_one_line(lines[neighbour], [part.variable for part in parts])]
        yield mismatch, changes


def _repair(facts: PlacementFacts, mismatch: Mismatch) -> list[Change] | None:
    batch, meeting = mismatch.culprit, mismatch.meeting
    assert isinstance(batch, Batch)
    modules = {batch.context.module, batch.snapshot.run.module}
    has_habit = any(moves_in_loops(module.source.model) for module in modules)
    is_in_loop = isinstance(batch.snapshot.statement, ast.For)
    is_for_any_model = meeting.other_node is None and facts.may_be_no_tensor(mismatch)
    if is_for_any_model and (wrapped := _wrap_loader(facts, batch, meeting.place)):
        return wrapped  # which moves only what can be moved
    if has_habit or not is_in_loop or _is_one_forgotten_move(facts, batch):
        # Only a device that has no name in the loop makes the loader the shorter edit.
        anchors = anchors_for(batch.snapshot, meeting.place)
        is_named = any(anchor.source <= Source.LITERAL for anchor in anchors)
        wrapped = None if is_named else _wrap_loader(facts, batch, meeting.place, Source.LITERAL)
        if changes := wrapped or repair_at_origin(facts, meeting):
            return changes
    return _wrap_loader(facts, batch, meeting.place) or repair(facts, mismatch)


def _is_one_forgotten_move(facts: PlacementFacts, batch: Batch) -> bool:
    """Whether a single variable, in all the loops over its loader, is what has to move."""
    strays = (one.meeting.stray.place for one in facts.caused_by(Cause.BATCH))
    own = (place for place in strays if {*batch.loader.batches} & {*beginnings_of(place)})
    passed = [one for place in own for one in history_of(place)]
    parts = {one.node for one in passed if isinstance(one, Part) and not one.is_of_a_tensor}
    if not parts:  # as after `x = torch.cat(views)`
        return len({one.node for one in passed if isinstance(one, Assigned)}) == 1
    return len(parts) == 1 and is_store(parts.pop())


def _in_one_line(moves: list[InsertStatement], order: list[str | None]) -> InsertStatement:
    """`x, y = x.to(device), y.to(device)`."""
    pairs = sorted(
        (move.code.split(" = ", 1) for move in moves), key=lambda p: [*order, p[0]].index(p[0])
    )
    values = dict(pairs)  # one move for each variable, however its device is named
    return replace(moves[0], code=f"{', '.join(values)} = {', '.join(values.values())}")


def _wrap_loader(
    facts: PlacementFacts, batch: Batch, place: Place, worst: Source = Source.GLOBAL_WEIGHTS
) -> list[Change] | None:
    """Wrap the loader where it is built if this is its only loop, and else at the loop."""
    loader, contexts = batch.loader, facts.contexts_of(batch)
    if (
        loader.hides_tensors
        or loader.is_inferred
        or loader.needs_its_own_iterator
        or _has_named_fields(facts, batch)
        or not all(_moves_whole(facts, other) for other in contexts)
    ):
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
        anchors = [one for one in anchors_for(snapshot, place) if one.source <= worst]
        if node is batch.node:
            anchors = [a for a in anchors if is_always_valid(facts, batch, a)]
        file, module = snapshot.file, snapshot.context.module
        if not anchors or not _BUILTINS.isdisjoint(module.source.globals):
            continue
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


def _has_named_fields(facts: PlacementFacts, batch: Batch) -> bool:
    """A batch from out of sight with attributes may be a dict, which would become a plain one."""
    parts = (one.node for one in facts.downstream(batch) if isinstance(one, Part))
    return batch.loader.is_opaque and any(isinstance(node, ast.Attribute) for node in parts)


def _is_ours(value: Value) -> bool:
    return isinstance(value, Class) and {"_move", "__iter__", "__getattr__"} <= value.members.keys()


def _may_be_shared(batch: Origin) -> bool:
    return isinstance(batch, Batch) and batch.loader.may_share_samples


def _moves_whole(facts: PlacementFacts, batch: Origin) -> bool:
    """Whether no part of the batch is moved already, and none has to stay on the host."""
    uses = set(facts.downstream(batch))
    return not any(
        use.usage.is_moved
        or (use.usage.is_written and _may_be_shared(batch))
        or facts.may_need_host(use)
        or use.discarded_move
        or {*use.partners} - uses
        for use in uses
    )
