"""A model that one side of an `if` moves, and that another side, on a GPU too, forgets.

The interpreter has one place for a model on all paths, so such a model counts as moved.
"""

from __future__ import annotations

import ast

from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Model, name_of
from placefix.interpreter.observations import Contact, GpuSide, Meeting, UnmovedModel
from placefix.interpreter.operations.meetings import PlacedOperand
from placefix.interpreter.origins import origins_of
from placefix.interpreter.values import SOME, Branch, Tensor
from placefix.semantic.definitions import attributes_assigned
from placefix.semantic.nodes import same_code, without_not


def note_gpu_side(frame: Frame, body: list[ast.stmt], branch: Branch) -> None:
    is_elif = len(body) == 1 and isinstance(body[0], ast.If)  # which has sides of its own
    if body and not is_elif and not frame.is_in_model:
        frame.state.gpu_sides[branch] = GpuSide(body, branch, frame.snapshot(), frame.mode.has_gpu)


def check_every_side(frame: Frame, layer: Model, node: ast.expr, given: PlacedOperand) -> None:
    """Record a meeting if some GPU's path leads here without a move of the layer."""
    model, home, first = layer.history.arrivals[0]
    built = origins_of(home)[0].snapshot
    for side in (one for one in frame.state.gpu_sides.values() if _fork(frame, one.branch, first)):
        forks = [_fork(frame, side.branch, one.branch) for one in layer.history.arrivals]
        is_apart = any(_fork(frame, side.branch, one) for one in (built.branch, frame.branch))
        if not all(forks) or is_apart or side.end.time < built.time:
            continue
        if _is_kept(model, side) and not any(_is_asked_again(frame, one) for one in forks):
            weights, unmoved = Tensor(home, SOME), UnmovedModel(model, home, (), side)
            operands = weights, None, *given, given[0].place
            meeting = Meeting(Contact.WEIGHTS, node, frame.snapshot(), *operands, unmoved)
            frame.observations.meetings.append(meeting)
            for member in model.family():
                member.history.arrivals = ()
            return


def _is_kept(model: Model, side: GpuSide) -> bool:
    """Whether the side leaves it in its variable, rather than put another model there."""
    name = name_of(model, side.end)
    return name is not None and name.partition(".")[2] not in attributes_assigned(side.body)


def _fork(frame: Frame, one: Branch, other: Branch) -> ast.If | None:
    """The `if` at which two branches part, so that no path has both."""
    for block, rival in zip(one, other, strict=False):
        if block != rival:
            fork = frame.state.forks.get(block)
            return fork if fork is frame.state.forks.get(rival) else None
    return None


def _is_asked_again(frame: Frame, fork: ast.If | None) -> bool:
    """Whether this point lies under the same condition, and so may follow the move only."""
    around = filter(None, map(frame.state.forks.get, frame.branch))
    return fork is not None and any(
        same_code(without_not(one.test)[0], without_not(fork.test)[0]) for one in around
    )
