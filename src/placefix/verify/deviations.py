"""Measures how far one run's numbers lie from the original's."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from statistics import fmean

from placefix.simulate.events import Snapshot
from placefix.simulate.log import Record
from placefix.simulate.protocol import Position
from placefix.verify.tolerance import Tolerance

RATE_TOLERANCE = 1e-6
# Shares of a weight's size that count as change: they allow for the rounding of the weight itself.
SINGLE_FLOOR, HALF_FLOOR = 1e-3, 0.05
MODEL_FLOOR = 0.02  # the same, of the typical change in the whole model


class Quantity(IntEnum):
    """In the order in which a step produces them."""

    LOSS = 1
    RATE = 2
    WEIGHT = 3
    STEPS = 4
    PRINTED = 5


@dataclass(frozen=True)
class Deviation:
    step: int  # 0 for the weights that training starts from
    quantity: Quantity
    subject: str
    size: float
    allowed: float
    position: Position | None
    values: tuple[object, object] = ("", "")  # the original's and the other run's


def relative(difference: float, scale: float) -> float:
    if difference == 0:
        return 0.0
    return difference / scale if scale and math.isfinite(difference + scale) else math.inf


def gap(one: float, other: float) -> float:
    """Runs that overflow alike agree."""
    if math.isfinite(one) and math.isfinite(other):
        return abs(one - other)
    return math.inf if math.isfinite(one) or math.isfinite(other) else 0.0


def norm(values: Sequence[float]) -> float:
    return math.hypot(*filter(math.isfinite, values))


def losses_by_step(record: Record) -> dict[int, float]:
    """A step's loss is the sum over its backward passes."""
    totals: defaultdict[int, float] = defaultdict(float)
    for loss in record.losses:
        totals[loss.step] += loss.value
    return {step: total for step, total in totals.items() if step <= len(record.steps)}


def deviations(original: Record, other: Record, tolerance: Tolerance) -> Iterator[Deviation]:
    yield from _losses(original, other, tolerance)
    yield from _weights(original, other, tolerance)
    for old, new in zip(original.steps, other.steps, strict=False):
        pairs = zip(old.learning_rates, new.learning_rates, strict=False)
        for group, rates in enumerate(pairs):
            size = relative(gap(*rates), max(rates))
            yield Deviation(
                new.number, Quantity.RATE, str(group), size, RATE_TOLERANCE, new.position, rates
            )
    counts = len(original.steps), len(other.steps)
    position = other.steps[-1].position if other.steps else None
    yield Deviation(min(counts), Quantity.STEPS, "", gap(*counts), 0, position, counts)


def _losses(original: Record, other: Record, tolerance: Tolerance) -> Iterator[Deviation]:
    """A loss near zero is measured against the mean of those before it."""
    others, positions = losses_by_step(other), {one.step: one.position for one in other.losses}
    total = 0.0
    for seen, (step, loss) in enumerate(losses_by_step(original).items(), 1):
        total += norm([loss])
        if step in others:
            size = relative(gap(loss, others[step]), max(abs(loss), total / seen))
            values = loss, others[step]
            yield Deviation(step, Quantity.LOSS, "", size, tolerance.loss, positions[step], values)


def _weights(original: Record, other: Record, tolerance: Tolerance) -> Iterator[Deviation]:
    """Each element counts by the size of its gradient in the original.

    Adam turns a gradient that is only rounding noise, such as that of a bias before a batch norm,
    into full steps in directions that mean nothing.
    """
    history = _History()
    is_same_length = len(original.steps) == len(other.steps)
    for step, snapshot in original.snapshots.items():
        changes = history.changes(snapshot)
        theirs = other.snapshots.get(step) if step or is_same_length else None
        typical = [change for name, change in changes.items() if name in history.importance]
        model_floor = MODEL_FLOOR * fmean(typical or [0])
        for name, values in theirs.values.items() if theirs else ():
            old, new = original.weights.get(name), other.weights[name]
            if old is None or old.shape != new.shape or name not in snapshot.values:
                continue
            own = snapshot.values[name]
            floor = HALF_FLOOR if old.is_half or new.is_half else SINGLE_FLOOR
            scale = changes[name] + floor * history.length(name, own)
            scale += model_floor if name in history.importance else 0
            gaps = list(map(gap, own, values))
            size = math.inf if math.inf in gaps else relative(history.length(name, gaps), scale)
            after = step - 1 if step else len(original.steps)
            yield Deviation(after, Quantity.WEIGHT, name, size, tolerance.weights, new.built)
        history.add_gradients(snapshot)


class _History:
    """The original's weights so far."""

    def __init__(self) -> None:
        self.start: dict[str, list[float]] = {}
        self.farthest: dict[str, list[float]] = {}  # from the start, for each element
        self.importance: dict[str, list[float]] = {}  # the largest gradient of each element

    def changes(self, snapshot: Snapshot) -> dict[str, float]:
        for name, values in snapshot.values.items():
            if len(self.start.get(name, ())) != len(values):
                self.start[name], self.farthest[name] = values, [0.0] * len(values)
            distances = map(gap, values, self.start[name])
            self.farthest[name] = list(map(max, distances, self.farthest[name]))
        return {name: self.length(name, self.farthest[name]) for name in snapshot.values}

    def add_gradients(self, snapshot: Snapshot) -> None:
        for name, gradient in snapshot.gradients.items():
            sizes = list(map(abs, gradient))
            self.importance[name] = list(map(max, sizes, self.importance.get(name, sizes)))

    def length(self, name: str, values: list[float]) -> float:
        """The root mean square, weighted."""
        if importance := self.importance.get(name):
            values = [one * weight for one, weight in zip(values, importance, strict=False)]
        return norm(values) / math.sqrt(len(values) or 1)
