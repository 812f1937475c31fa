"""Moves modules, and makes sure that a module's own `.to()` finds its layers."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import (
    Attribute,
    CallSite,
    Model,
    Product,
    is_in_forward,
    is_in_model,
    revealed,
)
from placefix.interpreter.observations import Meeting
from placefix.interpreter.origins import Origin, origins_of
from placefix.interpreter.places import Place
from placefix.interpreter.proofs import is_within
from placefix.interpreter.reach import name_of
from placefix.interpreter.values import Choice, Mapping, Sequence, Tensor, Value, options_of
from placefix.model.changes import Append, Change, InsertStatement, Replace, Wrap
from placefix.placement.anchors import Anchor, Source, anchors_for
from placefix.placement.causes import Cause, Mismatch
from placefix.placement.copies import shares_what_is_written
from placefix.placement.facts import PlacementFacts
from placefix.placement.validity import is_always_valid
from placefix.placement.views import is_written_by_numpy
from placefix.rules.repairs.paths import move_in_side
from placefix.rules.repairs.siblings import has_a_name, move_model_beside_siblings
from placefix.rules.repairs.spelling import spell
from placefix.semantic.definitions import names_bound, receivers_in
from placefix.semantic.nodes import contains


def move_models(facts: PlacementFacts) -> Iterator[tuple[Mismatch, list[Change] | None]]:
    """Each use of a model that was never moved, and the one repair for all its uses."""
    repairs: dict[Origin, list[Change] | None] = {}
    for mismatch in facts.caused_by(Cause.MODEL):
        if mismatch.culprit not in repairs:
            repairs[mismatch.culprit] = move_model(facts, mismatch)
        yield mismatch, repairs[mismatch.culprit]


def move_model(facts: PlacementFacts, mismatch: Mismatch) -> list[Change] | None:
    assert mismatch.meeting.unmoved is not None
    model, uses = mismatch.meeting.unmoved.model, facts.uses_of(mismatch.culprit)
    side = mismatch.meeting.unmoved.forgotten_in
    if side and not has_a_name(mismatch.culprit, mismatch.meeting):  # which would serve all sides
        change = move_in_side(facts, model, side, mismatch.meeting.place)
        return [change] if change else None
    if mismatch.meeting.unmoved.is_moved_elsewhere:  # a third branch may want it on the host
        points = (*_holders(mismatch.meeting), mismatch.meeting.snapshot)
        outside = (one for one in points if not is_in_forward(one.context))
        inserted = (insert_move(one, model, mismatch.meeting.place) for one in outside)
        return [*filter(None, inserted)][:1] or None
    if model.call_site is None or _also_runs_on_host(uses, model):
        return None
    is_viewed = any(is_written_by_numpy(one) for one in origins_of(model.place))
    if shares_what_is_written(facts, model) or model.history.needs_host or is_viewed:
        return None
    if any(use.snapshot.context.is_building(model) for use in uses):
        return None  # no move can come in time
    is_patched = any(one.history.is_patched for one in model.family())  # which would undo the move
    is_one_of_many = model.history.rivals > 1 and not model.call_site.returned_by
    is_alone = all(one.culprit is mismatch.culprit for one in facts.caused_by(Cause.MODEL))
    if is_one_of_many and not is_alone and len(moves := _moves_before(uses, model) or ()) == 1:
        return list(moves)  # rather than one in every branch
    if not is_patched and (
        change := move_model_beside_siblings(facts, mismatch)
        or _move_where_built(facts, mismatch, model.call_site)
    ):
        return [change]
    return _moves_before(uses, model)


def _moves_before(uses: list[Meeting], model: Model) -> list[Change] | None:
    """A move on the way to every use. One inside a branch serves only the uses in that branch."""
    moves: dict[Change, Snapshot] = {}
    unserved: list[Snapshot] = []  # unless another use in the same statement names the device
    for use in sorted(uses, key=lambda one: one.snapshot.time):
        if any(is_within(use.snapshot.branch, there.branch) for there in moves.values()):
            continue
        if found := _move_before(use, model):
            moves.setdefault(*found)
        else:
            unserved.append((*_holders(use), use.snapshot)[0])
    if any(_keeps_its_state_before(model, there) for there in moves.values()):
        return None
    served = {(there.statement, there.context) for there in moves.values()}
    return list(moves) if all((at.statement, at.context) in served for at in unserved) else None


def _keeps_its_state_before(model: Model, move: Snapshot) -> bool:
    """As an average of weights may. The move would part it from what it has kept."""
    reads = (at for member in model.family() for at in member.history.read_at)
    earlier = (at.statement for at in reads if at.time < move.time)
    return any(isinstance(one, ast.Assign) and receivers_in(one, "state_dict") for one in earlier)


def _move_before(use: Meeting, model: Model) -> tuple[Change, Snapshot] | None:
    """Before its optimizer is built, or else where a variable holds it on the way to this use."""
    optimizers = (one for member in model.family() for one in member.history.optimizers)
    built = (at for one in optimizers for at in one.built_in if at.time < use.snapshot.time)
    made = model.call_site and model.call_site.snapshot
    branches = [point.branch for point in (use.snapshot, made) if point]
    for snapshot in (
        *(at for at in built if any(is_within(branch, at.branch) for branch in branches)),
        *_holders(use),
        None if any(map(is_in_model, use.snapshot.context.stack())) else use.snapshot,
    ):
        is_there = snapshot and _is_sure_at(snapshot, use)
        if snapshot and is_there and (change := insert_move(snapshot, model, use.place)):
            return change, snapshot
    return None


def _holders(use: Meeting) -> list[Snapshot]:
    """No move goes inside a model, unless its method is all that holds it, and is no `forward`."""
    holders = use.unmoved.holders if use.unmoved else ()
    outermost = [one for one in holders[:1] if not is_in_forward(one.context)]
    return [*outermost, *(one for one in holders[1:] if not is_in_model(one.context))]


def _move_where_built(facts: PlacementFacts, mismatch: Mismatch, built: CallSite) -> Change | None:
    """At the call that returns it, or inside that helper if all its calls have the same fault."""
    culprit = mismatch.culprit
    faulty = {one.culprit for one in facts.mismatches_at[culprit.node]}
    first_use = min(use.snapshot.time for use in facts.uses_of(culprit))
    # A function that trains it before returning it needs the move itself.
    sites = [one for one in built.chain() if one.snapshot and one.snapshot.time < first_use][-1:]
    if built not in sites and faulty.issuperset(facts.contexts_of(culprit)):
        sites.append(built)
    moves = (_move_at(facts, mismatch, site, is_constructor=site is built) for site in sites)
    return next(filter(None, moves), None)


def _move_at(
    facts: PlacementFacts, mismatch: Mismatch, site: CallSite, *, is_constructor: bool
) -> Change | None:
    culprit = mismatch.culprit
    if site.snapshot is None or not contains(site.snapshot.statement, site.node):
        return None
    assert mismatch.meeting.unmoved is not None
    model = mismatch.meeting.unmoved.model
    uses = facts.uses_of(culprit)
    is_there = is_constructor or any(_is_sure_at(site.snapshot, use) for use in uses)
    if not is_there or not all(map(_can_be_chained, options_of(site.result or model))):
        return None
    # Any of its uses may name the device, and then all get the same edit.
    places = dict.fromkeys(use.place for use in uses)
    anchors: list[Anchor] = next(filter(None, map(partial(anchors_for, site.snapshot), places)), [])
    if is_constructor:  # the line may serve other calls too
        if any(other.partners for other in facts.contexts_of(culprit) if other is not culprit):
            return None
        anchors = [anchor for anchor in anchors if is_always_valid(facts, culprit, anchor)]
    return Append(site.snapshot.file, site.node, anchors[0].move) if anchors else None


def _can_be_chained(option: Value) -> bool:
    """Whether `.to()` gives it back, which a function has not, nor every override."""
    if not isinstance(model := revealed(option), Model):
        return isinstance(option, Product)
    overrides = filter(None, map(model.method, ("to", "cuda")))
    return all(one.returns_a_value for one in overrides)


def _is_sure_at(point: Snapshot, use: Meeting) -> bool:
    """A model that may be None or unset is neither where every path goes on to use it."""
    assert use.unmoved is not None
    called_in = (use.snapshot, *use.unmoved.holders)[-1].branch
    return not use.unmoved.model.may_be_missing or is_within(point.branch, called_in)


def _also_runs_on_host(meetings: list[Meeting], model: Model) -> bool:
    """Whether it works on host inputs in a call other than those that fail."""
    calls = (call for meeting in meetings for call in meeting.snapshot.context.stack())
    failing = {call for call in calls if call.receiver is model}
    runs = (run for member in model.family() for run in member.history.host_runs)
    # A trial run in `__init__`, to find a layer's size, is over before the move.
    return any(failing.isdisjoint(run.stack()) and not run.is_building(model) for run in runs)


def insert_move(snapshot: Snapshot, model: Model, place: Place) -> Change | None:
    """Move the model by name, ahead of the loops around this point if it can be named there."""
    name = name_of(model, snapshot)
    anchors = sorted(anchors_for(snapshot, place), key=lambda one: one.code.startswith(f"{name}."))
    usable = (a for a in anchors if a.source < Source.TENSOR or not a.code.startswith(f"{name}."))
    usable = (one for one in usable if one.source is not Source.CALLED_MODEL)  # it may be hoisted
    anchor = next(usable, None)  # of its own parts, only a device that it was told will do
    # A library's function serves other callers, who may pass it anything.
    built = model.call_site and model.call_site.snapshot
    is_own = snapshot.context.module.role.is_program or (built and built.file is snapshot.file)
    if name is None or anchor is None or not is_own:
        return None
    needed, neighbour = {re.split(r"\W", name)[0], *anchor.variables}, snapshot.statement
    for outer in snapshot.context.module.source.model.enclosing(neighbour):
        if isinstance(outer, ast.If) and model.may_be_missing:
            break
        if isinstance(outer, ast.For | ast.While) and not needed & names_bound(outer):
            neighbour = outer
    return InsertStatement(snapshot.file, neighbour, "before", name + anchor.move)


def register_layers(holder: Attribute) -> list[Change] | None:
    layers, file = holder.owner.attributes.get(holder.name), holder.snapshot.file
    if not isinstance(layers, Sequence | Mapping):
        return None
    kind, word = (Tensor, "Parameter") if holder.holds_parameters else (Model, "Module")
    is_flat = all(isinstance(member, kind | Choice) for member in layers.members())
    keys = layers.items if isinstance(layers, Mapping) else ()
    is_of_one_kind = all(isinstance(leaf, kind) for leaf in leaves(layers))
    if not is_flat or not is_of_one_kind or not all(isinstance(key, str) for key in keys):
        return None
    shape = "Dict" if isinstance(layers, Mapping) else "List"
    container, imports = spell(holder.context.module, f"torch.nn.{word}{shape}")
    match holder.node:
        case ast.List([]) | ast.Dict([]) | ast.Call(ast.Name("list" | "dict"), [], []):
            return [Replace(file, holder.node, f"{container}()"), *imports]
    return [Wrap(file, holder.node, f"{container}(", ")"), *imports]
