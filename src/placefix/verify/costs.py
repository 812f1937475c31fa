"""What a run cost on XLA, for each step and for each line."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from placefix.simulate.events import Cause
from placefix.simulate.log import Record
from placefix.simulate.protocol import Position


@dataclass
class Cost:
    compiles: int = 0
    executions: int = 0
    reads: int = 0
    fallbacks: int = 0


@dataclass(frozen=True)
class LineCost:
    position: Position | None
    cause: Cause
    operation: str
    times: int
    compiles: int


def step_costs(record: Record) -> list[Cost]:
    """Work before the first step counts towards it, and later work towards the step before."""
    costs = [Cost() for _ in range(len(record.steps) or 1)]
    for barrier in record.barriers:
        cost = costs[min(barrier.step, len(costs)) - 1]
        cost.compiles += barrier.compiles
        cost.executions += barrier.executions
        cost.reads += barrier.cause is Cause.READ
        cost.fallbacks += barrier.cause is Cause.FALLBACK
    return costs


def line_costs(record: Record) -> list[LineCost]:
    """The most frequent first."""
    times: Counter[tuple[Position | None, Cause, str]] = Counter()
    compiles = times.copy()
    for barrier in record.barriers:
        line = Position(*barrier.calls[0][:2]) if barrier.calls else None
        times[line, barrier.cause, barrier.operation] += 1
        compiles[line, barrier.cause, barrier.operation] += barrier.compiles
    return [LineCost(*key, number, compiles[key]) for key, number in times.most_common()]
