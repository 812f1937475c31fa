"""Models that a loop sends to the host, to save them, and does not bring back.

A `.cpu()` in a branch leaves a model's place unknown, since a later branch may undo it. By the end
of the pass, none has.
"""

from __future__ import annotations

import ast
from collections.abc import Set

from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import LeftOnHost, Model
from placefix.interpreter.observations import Departure
from placefix.interpreter.operations.models import relocate
from placefix.semantic.conditions import gives_up


def departures_since(frame: Frame, earlier: Set[Model]) -> dict[Model, Departure]:
    """Those of the pass that has just ended."""
    return {
        model: departure
        for model, departure in frame.state.departures.items()
        if model not in earlier and not _ends_the_loop(frame, departure)
    }


def _ends_the_loop(frame: Frame, departure: Departure) -> bool:
    there = departure.snapshot
    syntax = there.context.module.source.model
    last = syntax.block_of(there.statement)[-1]
    is_leaving = there.context is frame.context and isinstance(last, ast.Break | ast.Return)
    return is_leaving or gives_up(syntax, last)


def leave_on_host(
    frame: Frame, departures: dict[Model, Departure], loop: ast.stmt, *, is_after_loop: bool
) -> None:
    for model, (call, there, home) in departures.items():
        frame.statement = loop
        origin = LeftOnHost(
            call, there, model=model, home=home, loop=frame.snapshot(), is_after_loop=is_after_loop
        )
        relocate(frame, model, (origin,), call)
    frame.state.departures |= departures  # for the loops around this one
