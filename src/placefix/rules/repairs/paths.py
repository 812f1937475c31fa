"""Moves a model on the one path that leaves it on the host."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain, dropwhile

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import LeftOnHost, Model
from placefix.interpreter.observations import GpuSide
from placefix.interpreter.places import Place
from placefix.interpreter.reach import name_of
from placefix.model.changes import Change, InsertStatement
from placefix.placement.anchors import Source, anchors_for
from placefix.placement.facts import PlacementFacts
from placefix.rules.repairs.siblings import words_for_a_model
from placefix.semantic.definitions import is_changed_by


def move_in_side(facts: PlacementFacts, model: Model, side: GpuSide, place: Place) -> Change | None:
    """In the side of an `if` that forgot it, before that side does anything else with it."""
    end, name = side.end, name_of(model, side.end)
    if name is None:
        return None
    syntax = end.context.module.source.model
    later = [
        *dropwhile(lambda s: name not in map(ast.unparse, syntax.within(s, ast.expr)), side.body)
    ]
    # The moves are named as the side ends, so they must mean the same where this one goes.
    moves = chain(_own_moves(facts, side), _named_moves(end, place))
    move = next((one for one in moves if not is_changed_by(later, ast.parse("_" + one))), None)
    if move is None:
        return None
    if later:
        return InsertStatement(end.file, later[0], "before", name + move)
    return InsertStatement(end.file, side.body[-1], "after", name + move)


def move_back(left: LeftOnHost) -> list[Change] | None:
    """As late as it can, so that all that may want it on the host still finds it there."""
    there, side, neighbour = left.way_back
    name, move = name_of(left.model, there), next(_named_moves(there, left.home), None)
    runs_on_host = any(member.history.host_runs for member in left.model.family())
    is_reached = side == "before" or not isinstance(neighbour, ast.Return)
    if name is None or move is None or not is_reached or (runs_on_host and side == "after"):
        return None
    return [InsertStatement(there.file, neighbour, side, name + move)]


def _own_moves(facts: PlacementFacts, side: GpuSide) -> Iterator[str]:
    """What the side itself says on every path. Another side's `.cuda()` could fail here."""
    moves = facts.moves_of(side.end.context)
    yield from (words_for_a_model(move) for move in moves if move.snapshot.branch == side.branch)
    syntax = side.end.context.module.source.model
    for statement in side.body:
        match statement:
            case ast.Expr(ast.Call(function, [index])):
                if syntax.resolve_qualified_name(function) == "torch.cuda.set_device":
                    yield f".cuda({side.end.file.code(index)})"


def _named_moves(snapshot: Snapshot, place: Place) -> Iterator[str]:
    anchors = anchors_for(snapshot, place)
    named = (one for one in anchors if one.source <= Source.LITERAL or one.source is Source.FLAG)
    return (anchor.move for anchor in named)
