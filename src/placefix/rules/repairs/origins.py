"""Repairs a host tensor where it comes from, as far upstream as is safe."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from placefix.interpreter.contexts import Context
from placefix.interpreter.objects import Attribute, Model
from placefix.interpreter.observations import Meeting
from placefix.interpreter.origins import (
    Argument,
    Assigned,
    Factory,
    ListedArgument,
    Origin,
    Part,
    Result,
    Unpacked,
    beginnings_of,
    history_of,
    origins_of,
)
from placefix.interpreter.places import Place, is_chosen, is_on_host, may_be_on_host, with_peers
from placefix.interpreter.proofs import is_within
from placefix.interpreter.values import NONE
from placefix.model.changes import AddKeyword, Append, Change
from placefix.placement.anchors import Anchor, Source, anchor_at, anchors_for, anchors_in
from placefix.placement.causes import is_callers_slip
from placefix.placement.copies import is_kept
from placefix.placement.facts import PlacementFacts
from placefix.placement.routes import bottlenecks
from placefix.placement.unfollowed import is_in_doubt, is_returned_to_the_host
from placefix.placement.validity import for_every_caller, is_always_valid
from placefix.placement.views import is_written_by_numpy
from placefix.rules.repairs.edits import build_there, can_be_copied, move_there
from placefix.rules.repairs.parameters import device_parameter
from placefix.rules.repairs.siblings import (
    devices_named_beside,
    is_prepared_among_moves,
    move_beside_siblings,
)
from placefix.semantic.nodes import contains, keyword

_MOST_CUTS = 24


@dataclass
class _Plan:
    """Edits, each at an origin whose whole downstream then is on the device."""

    cuts: list[tuple[Origin, Anchor]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    def __iadd__(self, other: _Plan) -> _Plan:
        self.cuts = list(dict.fromkeys(self.cuts + other.cuts))
        # One line that several calls reach gets one edit, whatever each call would name.
        edited = {(type(change), *change.nodes) for change in self.changes}
        self.changes += [
            change
            for change in dict.fromkeys(other.changes)
            if change not in self.changes
            if not isinstance(change, AddKeyword | Append)
            or (type(change), *change.nodes) not in edited
        ]
        return self


def repair_at_origin(facts: PlacementFacts, meeting: Meeting) -> list[Change] | None:
    """Everything that the stray was combined with moves with it, or nothing does."""
    changes = _Planner(facts, meeting).changes()
    if changes is None and meeting.contact.is_proven:
        return _Planner(facts, meeting, may_reach=lambda _: False).changes()
    return changes


def repair_in_open_calls(facts: PlacementFacts, meeting: Meeting) -> list[Change] | None:
    """The same, but not in a call that is over, such as the one that stored the stray."""
    calls = set(meeting.snapshot.context.stack())
    planner = _Planner(facts, meeting, may_reach=lambda origin: origin.context in calls)
    is_taken_out = all(map(planner.may_reach, origins_of(meeting.stray.place)))
    return planner.changes() if is_taken_out else None


def pin_to_device(facts: PlacementFacts, meeting: Meeting) -> list[Change] | None:
    """The last resort for a module's state: build it on the device that the program chose."""
    if not meeting.contact.is_proven or not is_chosen(meeting.place):
        return None
    return _Planner(facts, meeting, may_pin_state=True).changes()


def stays_on_host(facts: PlacementFacts, origin: Origin) -> bool:
    """A library's callers may pass its results anywhere; only a proven need counts there."""
    run = origin.snapshot.run
    return any(
        use.usage.needs_host
        or is_written_by_numpy(use)
        or is_returned_to_the_host(facts, use)
        or (
            facts.may_need_host(use) and (use.snapshot.run is run or use.snapshot.run.entry is None)
        )
        for use in facts.downstream(origin)
    )


def _lies_upstream(origin: Origin) -> bool:
    """Whether the slip does, in a model's caller or in a helper, so that no edit belongs here."""
    return is_callers_slip(origin.context, (origin,)) or origin.is_from_a_side_path


def _at_risk(uses: list[Origin], anchor: Place) -> list[Origin]:
    """Their partners, except on the paths that crash already if the anchor is on a device."""
    starts = set(beginnings_of(anchor))
    pairs = [pair for use in uses for pair in use.partners.items()]
    crashing = {branch for one, branch in pairs if not starts.isdisjoint(one.beginnings())}
    return [one for one, branch in pairs if not any(is_within(branch, to) for to in crashing)]


def _can_be_left(partner: Origin, moved: set[ast.expr]) -> bool:
    """Whether it moves anyway, as another result of the same lines, or may be just a scalar."""
    return all(
        start.node in moved
        or (isinstance(start, Factory) and start.is_from_data and not start.rank)
        for start in partner.beginnings()
    )


@dataclass
class _Planner:
    facts: PlacementFacts
    meeting: Meeting
    may_reach: Callable[[Origin], bool] = lambda _: True  # in going upstream
    may_pin_state: bool = False
    told_in: dict[Context, Anchor] = field(default_factory=dict)  # helpers, and their parameters
    planned: dict[tuple[Origin, bool], _Plan | None] = field(default_factory=dict)

    @property
    def may_append(self) -> bool:
        """A mismatch that is only likely gets a plain `device=`, and never a `.to()`."""
        return self.meeting.contact.is_proven

    def changes(self) -> list[Change] | None:
        plan, queue, place = _Plan(), origins_of(self.meeting.stray.place), self.meeting.place
        moved: set[Origin] = set()
        for origin in queue:
            if origin in moved:
                continue
            step = self._at_an_earlier_row(origin, place) or self._repair(origin, place, None)
            if step is None or len(plan.cuts) > _MOST_CUTS:
                return None
            plan += step
            for cut, anchor in step.cuts:
                followed = self._followed(cut, anchor)
                fresh = [
                    use
                    for use in self.facts.downstream(cut)
                    if use not in moved and self._is_on_route(use, cut, origin)
                ]
                moved.update(fresh)
                queue += (one for use in fresh for one in use.partners if one not in followed)
            moved.add(origin)
        nodes = {origin.node for origin in moved}
        is_safe = all(
            self._always_crashes(cut, anchor) or self._suits_other_calls(cut, anchor, nodes)
            for cut, anchor in plan.cuts
        )
        return plan.changes if is_safe else None

    def _followed(self, cut: Origin, anchor: Anchor) -> set[Origin]:
        """Where the anchor is on the host, the cut goes there too, so those partners can stay."""
        each = (anchor_at(context.snapshot, anchor.code) for context in self.facts.contexts_of(cut))
        own = {origin for there in each if there for origin in history_of(there.place)}
        given = (one for origin in own for one in origin.partners if isinstance(one, Argument))
        return own.union(given)

    def _always_crashes(self, cut: Origin, anchor: Anchor) -> bool:
        """Whether every call that the edit would change is one that crashes now."""
        there, here = self.meeting.snapshot, cut.snapshot
        is_unconditional = is_within(here.branch, there.branch)
        is_sure = self.may_append and not anchor.is_fixed and here.function is not None
        return is_sure and is_unconditional and there.context is here.context

    def _is_needed_on_host(self, origin: Origin, anchor: Anchor) -> bool:
        if not self._always_crashes(origin, anchor):
            return stays_on_host(self.facts, origin)
        uses = self.facts.downstream_until(origin, self.meeting)
        own = (use for use in uses if use.snapshot.run is origin.snapshot.run)
        return any(map(self.facts.may_need_host, own))

    def _is_on_route(self, use: Origin, cut: Origin, wanted: Origin) -> bool:
        """Whether `use` belongs to the calls that the plan is about, not to a helper's others."""
        return use.snapshot.run in (cut.snapshot.run, wanted.snapshot.run)

    def _repair(self, origin: Origin, place: Place, told: Anchor | None) -> _Plan | None:
        """`told` is the parameter through which the function at hand is told the device."""
        if told is not None and (told := self.told_in.get(origin.context)) is None:
            return None  # it lies in a caller that has no such parameter
        key = origin, told is None  # each is planned once, so that the search is linear
        if key not in self.planned:
            self.planned[key] = _Plan()  # the answer where a loop feeds it back into itself
            self.planned[key] = (
                (None if told else self._beside_siblings(origin))
                or (self._here(origin, place, told) if self._is_the_slip(origin) else None)
                or self._upstream(origin, place, told)
                or self._here(origin, place, told)
            )
        return self.planned[key]

    def _at_an_earlier_row(self, origin: Origin, place: Place) -> _Plan | None:
        """The first point where the program moves other data, and passes this value by."""
        for earlier in filter(self.may_reach, bottlenecks(origin)):
            plan = self._beside_siblings(earlier)
            if plan is None and is_prepared_among_moves(earlier):
                plan = self._here(earlier, place, None)
            if plan:
                return plan
        return None

    def _beside_siblings(self, origin: Origin) -> _Plan | None:
        is_wanted = self.may_append and not origin.is_moved_piecemeal
        if not is_wanted or _lies_upstream(origin):
            return None
        match move_beside_siblings(self.facts, origin, self.meeting):
            case anchor, change if can_be_copied(self.facts, origin):
                return (
                    None
                    if stays_on_host(self.facts, origin)
                    else _Plan([(origin, anchor)], [change])
                )
        return None

    def _is_the_slip(self, origin: Origin) -> bool:
        return self._is_a_slice(origin) or is_prepared_among_moves(origin)

    def _is_a_slice(self, origin: Origin) -> bool:
        """Whether it comes from a hand-written loader, whose data may not fit on the device."""
        if type(origin) is not Unpacked:
            return False
        earlier = list(origin.upstream())
        is_kept = any(isinstance(one, Attribute) for one in earlier)
        is_cut_up = isinstance(origin.snapshot.statement, ast.For) and any(
            isinstance(one, Argument) for one in earlier
        )
        return is_kept or is_cut_up

    def _upstream(self, origin: Origin, place: Place, told: Anchor | None) -> _Plan | None:
        is_first_part = isinstance(origin, Part) and not origin.is_of_a_tensor
        is_slip = is_callers_slip(origin.context, (origin,))
        is_listed = is_slip and any(isinstance(one, ListedArgument) for one in origin.sources)
        is_wanted = is_slip or all(map(self.may_reach, origin.sources))
        if not is_wanted or not origin.sources or (is_first_part and not is_listed):
            return None
        if isinstance(origin, Result):
            is_data = origin.is_moved_piecemeal and is_chosen(place)
            return None if is_data and told is None else self._inside_callee(origin, place, told)
        return self._each(origin.sources, place, told)

    def _here(self, origin: Origin, place: Place, told: Anchor | None) -> _Plan | None:
        if _lies_upstream(origin):
            return None
        anchor = told or self._anchor(origin, place)
        is_moved = origin.is_moved_piecemeal and not isinstance(origin, Argument)
        if told is None and is_moved and is_chosen(place) and not self.may_pin_state:
            return None
        if told is None and anchor and self._is_needed_on_host(origin, anchor):
            return None
        changes = self._edit(origin, anchor) if anchor else None
        return None if anchor is None or changes is None else _Plan([(origin, anchor)], changes)

    def _each(self, origins: list[Origin], place: Place, told: Anchor | None) -> _Plan | None:
        plan = _Plan()
        for origin in origins:
            if isinstance(origin, Assigned) and self._follows_a_sibling(origin, origins):
                continue
            step = self._repair(origin, place, told)
            if step is None:
                return None
            plan += step
        return plan

    def _follows_a_sibling(self, origin: Origin, siblings: list[Origin]) -> bool:
        """Whether one branch makes it from what the other leaves as it is, which moves for both."""
        return all(one in siblings and origin not in one.upstream() for one in origin.sources)

    def _inside_callee(self, result: Result, place: Place, told: Anchor | None) -> _Plan | None:
        peers = with_peers(place)
        symbols = result.sources[0].snapshot.run.symbols
        same = [symbols[name] for name in symbols if peers & {*result.arguments.get(name, ())}]
        if told is None and (plan := self._each(result.sources, (*place, *same), None)):
            return plan
        anchor = told or self._anchor(result, place)
        parameter = device_parameter(self.facts, result) if self.may_append else None
        if (
            anchor is None
            or parameter is None
            or (told is None and stays_on_host(self.facts, result))
        ):
            return None
        if any(
            self.facts.may_need_host(o)
            for source in result.sources
            for o in source.upstream()
            if o.context is source.context
        ):
            return None
        plan = self._with_partners(result, place, Anchor(parameter.name, Source.DEVICE, ()))
        if plan is None:
            return None
        assert isinstance(result.node, ast.Call)
        passed = (
            []
            if keyword(result.node, parameter.name)
            else [AddKeyword(result.snapshot.file, result.node, parameter.name, anchor.code)]
        )
        return _Plan([(result, anchor)], [*parameter.changes, *plan.changes, *passed])

    def _with_partners(self, result: Origin, place: Place, told: Anchor) -> _Plan | None:
        """Repair what a helper returns, and what it combines that with, from its parameter."""
        callee, group = result.sources[0].context, list(result.sources)
        for origin in group:
            for use in self.facts.downstream(origin):
                if use.context is callee:
                    if self.facts.may_need_host(use):
                        return None
                    group += (partner for partner in use.partners if partner not in group)
        if any(origin.context is not callee for origin in group):
            return None
        self.told_in[callee] = told
        plan = self._each(group, place, told)
        self.told_in.pop(callee, None)
        return plan

    def _anchor(self, origin: Origin, place: Place) -> Anchor | None:
        snapshot, owner = origin.snapshot, origin.context.receiver
        if not contains(snapshot.statement, origin.node):  # a default value, say
            return None
        # A module's state has to follow later moves, which no device named now can do.
        is_state = isinstance(owner, Model) and origin.context.is_initialising
        met_in = self.meeting.snapshot.context
        is_met_there = is_state and met_in.is_building(owner or NONE)
        is_met_there &= is_chosen(place) or not is_kept(self.facts, origin)
        if is_state and not is_met_there and not self.may_pin_state:
            return None
        habit = devices_named_beside(origin)
        anchors = sorted(anchors_for(snapshot, place), key=lambda one: one.code not in habit)
        anchors += anchors_for(snapshot, origin.belongs_with.place) if origin.belongs_with else []
        if isinstance(owner, Model) and with_peers(place) & {*owner.place}:
            # What meets the model's own tensors cannot be harmed by going to its inputs.
            anchors += [
                a
                for a in anchors_in(snapshot)
                if a.source is Source.PARAMETER and not may_be_on_host(a.place)
            ][:1]
        anchors = for_every_caller(self.facts, anchors, origin.context, (origin,))
        valid = (one for one in anchors if is_always_valid(self.facts, origin, one))
        best = next(valid, None)
        if best is None or not is_in_doubt(self.facts, snapshot, best):
            return best
        sure = (one for one in valid if not is_in_doubt(self.facts, snapshot, one))
        # Further downstream an input may name the device, but a doubtful input stays doubtful.
        return next(sure, None if best.source is Source.WEIGHTS else best)

    def _edit(self, origin: Origin, anchor: Anchor) -> list[Change] | None:
        changes = build_there(self.facts, origin, anchor)
        return (
            move_there(self.facts, origin, anchor)
            if changes is None and self.may_append
            else changes
        )

    def _suits_other_calls(self, cut: Origin, anchor: Anchor, moved: set[ast.expr]) -> bool:
        """The edit acts on every call of the function, not only on the one that crashed."""
        for_any_call = (o for o in self.facts.every_context_of(cut) if o.context.caller is None)
        if not is_chosen(self.meeting.place) and any(o.usage.needs_host for o in for_any_call):
            return False
        for context in self.facts.contexts_of(cut):
            there = anchor_at(context.snapshot, anchor.code)
            place = (there and there.place) or anchor.place
            if is_on_host(place) or (self.may_append and may_be_on_host(place)):
                continue
            uses = list(self.facts.downstream(context))
            if stays_on_host(self.facts, context):
                return False
            own = moved | {use.node for use in uses}
            if any(p.node not in own and not _can_be_left(p, own) for p in _at_risk(uses, place)):
                return False
        return True
