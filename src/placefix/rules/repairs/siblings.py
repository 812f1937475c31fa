"""Moves a value where the program moves the others around it, and in the same words."""

from __future__ import annotations

import ast
from itertools import takewhile

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import (
    Attribute,
    Model,
    Weights,
    holds_model,
)
from placefix.interpreter.observations import Meeting, PlainMove
from placefix.interpreter.origins import (
    Argument,
    Assigned,
    Factory,
    Origin,
    Part,
    Unpacked,
    origins_in,
)
from placefix.interpreter.places import Accelerator, Place, is_same_device
from placefix.interpreter.proofs import is_tensor, is_within
from placefix.interpreter.reach import sure_names
from placefix.interpreter.values import GPU_IS_THERE, Tensor, Unknown, Value, other_type
from placefix.model.changes import Change, InsertStatement
from placefix.placement.anchors import Anchor, Source, anchors_for
from placefix.placement.causes import Mismatch
from placefix.placement.facts import PlacementFacts
from placefix.placement.habits import is_move, only_moves
from placefix.placement.routes import is_cut_from_more
from placefix.semantic.nodes import argument, contains, method_of


def move_beside_siblings(
    facts: PlacementFacts, origin: Origin, meeting: Meeting
) -> tuple[Anchor, Change] | None:
    """`y = y.cuda()`, after the `x = x.cuda()` and under the same `if use_cuda:`."""
    move = _next_move(facts, origin, meeting, facts.meetings_of(origin))
    if move is None and isinstance(origin, Attribute):
        move = _owners_move(facts, origin.owner, meeting)
    elif move is None or not _is_better_than_a_name(origin, move, meeting):
        return None
    if move is None or (name := _only_holder(move.snapshot, origin)) is None:
        return None
    anchor = Anchor("", Source.LITERAL, move.place, words_of(move))
    return anchor, _after(move, f"{name} = {name}{anchor.move}")


def move_model_beside_siblings(facts: PlacementFacts, mismatch: Mismatch) -> Change | None:
    """`model.cuda()`, in the `if use_cuda:` that moves the data."""
    weights, meeting = mismatch.culprit, mismatch.meeting
    uses = [one.meeting.snapshot for one in facts.mismatches_at[weights.node]]
    move = _next_move(
        facts, weights, meeting, [use for use in uses if use.run is weights.snapshot.run]
    )
    if move is None and (owner := weights.context.receiver):
        move = _owners_move(facts, owner, meeting)
    if move is None or not isinstance(weights, Weights) or has_a_name(weights, meeting):
        return None
    held = () if weights.model.may_be_missing else sure_names(move.snapshot)
    holders = (name for name, value in held if holds_model(value, weights.model))
    return next((_after(move, name + words_for_a_model(move)) for name in holders), None)


def is_prepared_among_moves(origin: Origin) -> bool:
    """Whether it is data, in a block that moves other data: `x = x.float()`, `y = y.cuda()`."""
    if not _moves_in_block(origin):
        return False
    is_batched = is_cut_from_more(origin) and any(type(o) is Argument for o in origin.sources)
    return is_batched or {*map(type, origin.beginnings())} != {Factory}


def devices_named_beside(origin: Origin) -> set[str]:
    """The `device` of each `y = y.to(device)` in the block that prepares it."""
    model = origin.context.module.source.model
    calls = (call for one in _moves_in_block(origin) for call in model.within(one, ast.Call))
    return {ast.unparse(call.args[0]) for call in calls if method_of(call) == "to" and call.args}


def _moves_in_block(origin: Origin) -> list[ast.stmt]:
    if not isinstance(origin, Assigned):
        return []
    block = origin.context.module.source.model.block_of(origin.snapshot.statement)
    return list(filter(is_move, block))


def _next_move(
    facts: PlacementFacts, origin: Origin, meeting: Meeting, uses: list[Snapshot]
) -> PlainMove | None:
    """The last in the first row of moves that lies between an origin and its uses."""
    uses = [use for use in uses if use.time > origin.snapshot.time]  # not a loop's earlier pass
    moves = [m for m in facts.moves_of(origin.context) if _is_on_the_way(facts, m, origin, uses)]
    if not moves:
        return None
    model, first = origin.context.module.source.model, moves[0].snapshot.statement
    row = [first, *takewhile(only_moves, model.after(first))]
    in_row = (move for move in moves if move.snapshot.statement in row)
    last = max(in_row, key=lambda move: row.index(move.snapshot.statement))  # on its first pass
    is_alike = is_same_device(last.place, meeting.place)
    return last if is_alike and not _is_under_another_option(last.place, meeting.place) else None


def _is_under_another_option(move: Place, wanted: Place) -> bool:
    """As `if args.mixed:` is, in a program that puts its model on the GPU `if args.cuda:`."""
    own, others = _options_behind(move), _options_behind(wanted)
    return bool(own - {GPU_IS_THERE}) and bool(others) and own.isdisjoint(others)


def _options_behind(place: Place) -> set[object]:
    guards = (root.guard for root in place if isinstance(root, Accelerator))
    return {value or guard for guard in filter(None, guards) for _, value in guard.operands}


def _is_on_the_way(
    facts: PlacementFacts, move: PlainMove, origin: Origin, uses: list[Snapshot]
) -> bool:
    """Whether it runs once, on every GPU, after the origin and before all the uses."""
    there, model = move.snapshot, origin.context.module.source.model
    if not only_moves(there.statement) or there.statement is origin.snapshot.statement:
        return False
    if not all(origin.snapshot.time < there.time < use.time for use in uses):
        return False
    loops = (
        one for one in model.enclosing(there.statement) if isinstance(one, ast.For | ast.While)
    )

    def implies_move(points: list[Snapshot]) -> bool:
        branch = facts.on_a_device(there.branch)
        return all(is_within(facts.on_a_device(point.branch), branch) for point in points)

    is_once = all(contains(loop, origin.node) for loop in loops)
    return bool(uses) and is_once and (implies_move([origin.snapshot]) or implies_move(uses))


def _owners_move(facts: PlacementFacts, owner: Value, meeting: Meeting) -> PlainMove | None:
    """The last `self.a = self.a.to(device)`, in the `to` that an object has for its tensors."""
    for move in reversed([one for call in facts.calls_on(owner) for one in facts.moves_of(call)]):
        there, method = move.snapshot, move.snapshot.function
        if method and method.name in ("to", "cuda") and there.run is meeting.snapshot.run:
            is_unconditional = method.module.source.model.parent[there.statement] is method.node
            is_in_time = is_unconditional and there.time < meeting.snapshot.time
            if is_in_time and only_moves(there.statement):
                return move if is_same_device(move.place, meeting.place) else None
    return None


def has_a_name(origin: Origin, meeting: Meeting) -> bool:
    return any(one.source < Source.LITERAL for one in anchors_for(origin.snapshot, meeting.place))


def _is_better_than_a_name(origin: Origin, move: PlainMove, meeting: Meeting) -> bool:
    """A named device needs no guard, and leaves no doubt about what the guard asks."""
    is_unguarded = is_within(meeting.snapshot.branch, move.snapshot.branch)
    is_data = isinstance(origin, Unpacked) and is_move(move.snapshot.statement)
    return (is_data and is_unguarded) or not has_a_name(origin, meeting)


def _only_holder(snapshot: Snapshot, origin: Origin) -> str | None:
    """What the value is in, if nothing else has it and it is nothing else."""
    owner = origin.owner if isinstance(origin, Attribute) else None
    holders = [
        (name, value)
        for name, value in sure_names(snapshot)
        if any(origin in one.upstream() for one in origins_in(value))
    ]
    match holders:
        case [(name, Tensor() | Unknown() as value)] if origin in value.place:
            is_tensor_like = is_tensor(value, snapshot.branch) or isinstance(origin, Part)
            is_plain = is_tensor_like and not other_type(value) and not isinstance(owner, Model)
            return name if is_plain else None
    return None


def words_of(move: PlainMove) -> str:
    call, file = move.call, move.snapshot.file
    given = ", ".join([*map(file.code, call.args), *map(file.code, call.keywords)])
    return f".{method_of(call)}({given})"


def words_for_a_model(move: PlainMove) -> str:
    """A model's `.cuda()` takes a device and no more, unlike a tensor's."""
    if method_of(move.call) != "cuda":
        return words_of(move)
    device = argument(move.call, 0, "device")
    return f".cuda({move.snapshot.file.code(device) if device else ''})"


def _after(move: PlainMove, code: str) -> Change:
    return InsertStatement(move.snapshot.file, move.snapshot.statement, "after", code)
