"""Moves a model on the one path that leaves it on the host."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import LeftOnHost, Model
from placefix.interpreter.observations import GpuSide
from placefix.interpreter.places import Place
from placefix.interpreter.reach import name_of
from placefix.model.changes import Change, InsertStatement
from placefix.placement.anchors import Source, anchors_for
from placefix.placement.facts import PlacementFacts
from placefix.rules.repairs.siblings import words_of


def move_in_side(facts: PlacementFacts, model: Model, side: GpuSide, place: Place) -> Change | None:
    """In the side of an `if` that forgot it, before that side does anything else with it."""
    end, name = side.end, name_of(model, side.end)
    move = next(_own_moves(facts, side), None) or _named_move(end, place)
    if name is None or move is None:
        return None
    syntax = end.context.module.source.model
    uses = (one for one in side.body if name in map(ast.unparse, syntax.within(one, ast.expr)))
    if use := next(uses, None):
        return InsertStatement(end.file, use, "before", name + move)
    return InsertStatement(end.file, side.body[-1], "after", name + move)


def move_back(left: LeftOnHost) -> list[Change] | None:
    """As late as it can, so that all that may want it on the host still finds it there."""
    there, side, neighbour = left.way_back
    name, move = name_of(left.model, there), _named_move(there, left.home)
    runs_on_host = any(member.history.host_runs for member in left.model.family())
    is_reached = side == "before" or not isinstance(neighbour, ast.Return)
    if name is None or move is None or not is_reached or (runs_on_host and side == "after"):
        return None
    return [InsertStatement(there.file, neighbour, side, name + move)]


def _own_moves(facts: PlacementFacts, side: GpuSide) -> Iterator[str]:
    """What the side itself says on every path. Another side's `.cuda()` could fail here."""
    moves = facts.moves_of(side.end.context)
    yield from (words_of(move) for move in moves if move.snapshot.branch == side.branch)
    syntax = side.end.context.module.source.model
    for statement in side.body:
        match statement:
            case ast.Expr(ast.Call(function, [index])):
                if syntax.resolve_qualified_name(function) == "torch.cuda.set_device":
                    yield f".cuda({side.end.file.code(index)})"


def _named_move(snapshot: Snapshot, place: Place) -> str | None:
    anchors = anchors_for(snapshot, place)
    named = (one for one in anchors if one.source <= Source.LITERAL or one.source is Source.FLAG)
    return next((anchor.move for anchor in named), None)
