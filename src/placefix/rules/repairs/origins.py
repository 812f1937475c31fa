"""Repairs a host tensor where it comes from, as far upstream as is safe."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from placefix.interpreter.anchors import Anchor, Source, anchors_for, anchors_in, is_always_valid
from placefix.interpreter.causes import is_being_built
from placefix.interpreter.facts import LIKELY, Facts, Meeting
from placefix.interpreter.frames import Frame
from placefix.interpreter.places import (
    Origin,
    OriginKind,
    Place,
    has_origins,
    is_chosen,
    origins_of,
    with_peers,
)
from placefix.interpreter.proofs import is_within
from placefix.model.changes import AddKeyword, Append, Change, InsertStatement, Replace
from placefix.rules.repairs.parameters import device_parameter
from placefix.rules.repairs.spelling import spell
from placefix.rules.repairs.syntax import binds_directly, contains, end_of_chain, has_keyword

_MOST_CUTS = 24


@dataclass
class _Plan:
    """Edits, each at an origin whose whole downstream then is on the device."""

    cuts: list[tuple[Origin, Anchor]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    def __iadd__(self, other: _Plan) -> _Plan:
        self.cuts += other.cuts
        self.changes += other.changes
        return self


def repair_at_origin(facts: Facts, meeting: Meeting) -> list[Change] | None:
    """Everything that the stray was combined with moves with it, or nothing does."""
    is_proven = meeting.contact not in LIKELY
    for goes_upstream in (True, False) if is_proven else (True,):
        planner = _Planner(facts, goes_upstream, may_append=is_proven, meeting=meeting)
        if plan := planner.plan(origins_of(meeting.stray.place), meeting.place):
            return plan.changes
    return None


def pin_to_device(facts: Facts, meeting: Meeting) -> list[Change] | None:
    """The last resort for a module's state: build it on the device that the program chose."""
    if meeting.contact in LIKELY or not is_chosen(meeting.place):
        return None
    planner = _Planner(facts, True, may_append=True, meeting=meeting, may_pin_state=True)
    plan = planner.plan(origins_of(meeting.stray.place), meeting.place)
    return plan.changes if plan else None


def stays_on_host(origin: Origin) -> bool:
    """A library's callers may pass its results anywhere; only a proven need counts there."""
    run = origin.snapshot.frame.run
    return any(
        use.needs_host
        or (use.escapes and (use.snapshot.frame.run is run or use.snapshot.frame.run.entry is None))
        for use in origin.downstream()
    )


def _can_be_left(partner: Origin, moved: set[ast.expr]) -> bool:
    """Whether it moves anyway, as another result of the same lines, or may be just a scalar."""
    return all(
        start.node in moved or (start.is_from_data and not start.rank)
        for start in partner.beginnings()
    )


@dataclass
class _Planner:
    facts: Facts
    goes_upstream: bool
    may_append: bool
    meeting: Meeting
    may_pin_state: bool = False
    told_in: dict[Frame, Anchor] = field(default_factory=dict)  # helpers, and their parameters
    under_way: set[Origin] = field(default_factory=set)

    def plan(self, strays: list[Origin], place: Place) -> _Plan | None:
        plan, queue = _Plan(), list(strays)
        moved: set[Origin] = set()
        for origin in queue:
            if origin in moved:
                continue
            step = self._repair(origin, place, None)
            if step is None or len(plan.cuts) > _MOST_CUTS:
                return None
            plan += step
            for cut, _ in step.cuts:
                fresh = [
                    use
                    for use in cut.downstream()
                    if use not in moved and self._is_on_route(use, cut, origin)
                ]
                moved.update(fresh)
                queue += (partner for use in fresh for partner in use.partners)
            moved.add(origin)
        nodes = {origin.node for origin in moved}
        is_safe = all(
            self._always_crashes(cut, anchor) or self._suits_other_calls(cut, anchor, nodes)
            for cut, anchor in plan.cuts
        )
        return plan if is_safe else None

    def _always_crashes(self, cut: Origin, anchor: Anchor) -> bool:
        """Whether every call that the edit would change is one that crashes now."""
        there, here = self.meeting.snapshot, cut.snapshot
        is_unconditional = is_within(here.block, there.block)
        is_sure = self.may_append and not anchor.is_fixed and here.frame.function is not None
        return is_sure and is_unconditional and there.frame is here.frame

    def _is_needed_on_host(self, origin: Origin, anchor: Anchor) -> bool:
        if not self._always_crashes(origin, anchor):
            return stays_on_host(origin)
        own = (
            use
            for use in origin.downstream()
            if use.snapshot.frame.run is origin.snapshot.frame.run
        )
        return any(use.needs_host or use.escapes for use in own)

    def _is_on_route(self, use: Origin, cut: Origin, wanted: Origin) -> bool:
        """Whether `use` belongs to the calls that the plan is about, not to a helper's others."""
        return use.snapshot.frame.run in (cut.snapshot.frame.run, wanted.snapshot.frame.run)

    def _repair(self, origin: Origin, place: Place, told: Anchor | None) -> _Plan | None:
        """`told` is the parameter through which the function at hand is told the device."""
        if told is not None and (told := self.told_in.get(origin.snapshot.frame)) is None:
            return None  # it lies in a caller that has no such parameter
        if self.goes_upstream and origin.sources:
            if origin in self.under_way:
                return _Plan()  # a loop feeds it back into itself
            self.under_way.add(origin)
            if origin.step is OriginKind.RESULT:
                plan = self._inside_callee(origin, place, told)
            elif origin.step is not OriginKind.PART:
                plan = self._each(origin.sources, place, told)
            else:
                plan = None
            self.under_way.discard(origin)
            if plan:
                return plan
        anchor = told or self._anchor(origin, place)
        if told is None and origin.moved and is_chosen(place) and not self.may_pin_state:
            return None  # the program keeps it on the host, and moves copies
        if told is None and anchor and self._is_needed_on_host(origin, anchor):
            return None
        changes = self._edit(origin, anchor) if anchor else None
        return None if anchor is None or changes is None else _Plan([(origin, anchor)], changes)

    def _each(self, origins: list[Origin], place: Place, told: Anchor | None) -> _Plan | None:
        plan = _Plan()
        for origin in origins:
            step = self._repair(origin, place, told)
            if step is None:
                return None
            plan += step
        return plan

    def _inside_callee(self, result: Origin, place: Place, told: Anchor | None) -> _Plan | None:
        peers = with_peers(place)
        same = [
            s for s, given in result.arguments.items() if peers & {*getattr(given, "place", ())}
        ]
        if told is None and (plan := self._each(result.sources, (*place, *same), None)):
            return plan
        anchor = told or self._anchor(result, place)
        parameter = device_parameter(self.facts, result) if self.may_append else None
        if anchor is None or parameter is None or (told is None and stays_on_host(result)):
            return None
        if any(
            o.needs_host or o.escapes
            for source in result.sources
            for o in source.upstream()
            if o.snapshot.frame is source.snapshot.frame
        ):
            return None
        plan = self._with_partners(result, place, Anchor(parameter.name, Source.DEVICE, ()))
        if plan is None:
            return None
        assert type(result.node) is ast.Call
        passed = (
            []
            if has_keyword(result.node, parameter.name)
            else [AddKeyword(result.snapshot.file, result.node, parameter.name, anchor.code)]
        )
        return _Plan([(result, anchor)], [*parameter.changes, *plan.changes, *passed])

    def _with_partners(self, result: Origin, place: Place, told: Anchor) -> _Plan | None:
        """Repair what a helper returns, and what it combines that with, from its parameter."""
        frame, group = result.sources[0].snapshot.frame, list(result.sources)
        for origin in group:
            for use in origin.downstream():
                if use.snapshot.frame is frame:
                    if use.needs_host or use.escapes:
                        return None
                    group += (partner for partner in use.partners if partner not in group)
        if any(origin.snapshot.frame is not frame for origin in group):
            return None
        self.told_in[frame] = told
        plan = self._each(group, place, told)
        self.told_in.pop(frame, None)
        return plan

    def _anchor(self, origin: Origin, place: Place) -> Anchor | None:
        snapshot, owner = origin.snapshot, origin.snapshot.frame.receiver
        if not contains(snapshot.statement, origin.node):  # a default value, say
            return None
        # A module's state has to follow later moves, which no device named now can do.
        if snapshot.frame.is_in_model and is_being_built(snapshot.frame) and not self.may_pin_state:
            return None
        anchors = anchors_for(snapshot, place)
        anchors += anchors_for(snapshot, origin.follows.place) if origin.follows else []
        if snapshot.frame.is_in_model and with_peers(place) & {*getattr(owner, "place", ())}:
            # What meets the model's own tensors cannot be harmed by going to its inputs.
            anchors += [
                a
                for a in anchors_in(snapshot)
                if a.source is Source.PARAMETER and not has_origins(a.place)
            ][:1]
        return next((a for a in anchors if is_always_valid(self.facts, origin, a)), None)

    def _edit(self, origin: Origin, anchor: Anchor) -> list[Change] | None:
        node, file, statement = origin.node, origin.snapshot.file, origin.snapshot.statement
        if origin.step is OriginKind.FACTORY and type(node) is ast.Call:
            named = next((k.value for k in node.keywords if k.arg == "device"), None)
            if named is not None:
                return [] if getattr(named, "id", None) == anchor.code else None
            # A host generator draws only on the host, and `**options` may hold a device.
            if all(keyword.arg not in ("generator", None) for keyword in node.keywords):
                return [AddKeyword(file, node, "device", anchor.code)]
        if origin.dtype is not None and type(node) is ast.Call and self.may_append:
            dtype, imports = spell(origin.snapshot.frame.module, origin.dtype)
            return [Replace(file, node.args[0], dtype), *imports]
        is_movable = origin.step not in (OriginKind.DELIBERATE, OriginKind.MODULE, OriginKind.BATCH)
        if not (is_movable and origin.is_whole and self.may_append) or has_origins(anchor.place):
            return None
        if origin.name is not None and origin.step is OriginKind.PART:
            neighbour = binds_directly(statement, node)
            code = f"{origin.name} = {origin.name}{anchor.move}"
            return [InsertStatement(file, *neighbour, code)] if neighbour else None
        if type(getattr(node, "ctx", None)) is ast.Store or origin.is_leaf_for_gradients:
            return None
        if self.facts.may_lack_a_device(origin.snapshot, node, (origin,)):
            return None
        if (
            type(node) is ast.Call
            and origin.step is OriginKind.RESULT
            and has_keyword(node, "device")
        ):
            return None  # it was told a device, and the analysis has lost track of which
        return [Append(file, end_of_chain(statement, node), anchor.move)]

    def _suits_other_calls(self, cut: Origin, anchor: Anchor, moved: set[ast.expr]) -> bool:
        """The edit acts on every call of the function, not only on the one that crashed."""
        for_any_call = (
            o for o in self.facts.every_context_of(cut) if o.snapshot.frame.caller is None
        )
        if not is_chosen(self.meeting.place) and any(o.needs_host for o in for_any_call):
            return False
        for context in self.facts.contexts_of(cut):
            there = next((a for a in anchors_in(context.snapshot) if a.code == anchor.code), anchor)
            if has_origins(there.place):
                continue
            uses = list(context.downstream())
            if stays_on_host(context):
                return False
            own = moved | {use.node for use in uses}
            if any(
                p.node not in own and not _can_be_left(p, own) for use in uses for p in use.partners
            ):
                return False
        return True
