"""Picks the first deviation that rounding does not explain, and describes it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from placefix.simulate.events import Activation
from placefix.simulate.log import Record
from placefix.verify.deviations import Deviation, Quantity, deviations, gap, norm, relative
from placefix.verify.faults import DIFFERENCE, Fault
from placefix.verify.printed import printed_deviations
from placefix.verify.tolerance import CONTROL_MARGIN, Tolerance

UNREPEATABLE_NOISES = 100  # no rounding is amplified this much before the first update


def measure(original: Record, other: Record, tolerance: Tolerance) -> list[Deviation]:
    found = (
        *deviations(original, other, tolerance),
        *printed_deviations(original, other, tolerance),
    )
    return sorted(found, key=lambda one: (one.step, one.quantity))


def excessive(measured: Sequence[Deviation]) -> list[Deviation]:
    return [one for one in measured if one.size > one.allowed]


def unexplained(
    found: Sequence[Deviation], control: Sequence[Deviation], tolerance: Tolerance
) -> list[Deviation]:
    """Those that the control run, which is the original with other rounding, does not show."""
    series: defaultdict[tuple[Quantity, str], list[Deviation]] = defaultdict(list)
    for one in control:
        series[one.quantity, one.subject].append(one)

    def is_explained(deviation: Deviation) -> bool:
        same = series[deviation.quantity, deviation.subject]
        if deviation.quantity in (Quantity.LOSS, Quantity.WEIGHT):
            drift = max((one.size for one in same if one.step <= deviation.step), default=0)
            return deviation.size <= CONTROL_MARGIN * drift
        # A time, or the result of a decision, can be anything once it varies at all.
        if not same or excessive(same):
            return True
        sizes = [one.size for one in same]
        is_count = deviation.quantity is Quantity.PRINTED and min(sizes) == 0
        return deviation.size <= max(CONTROL_MARGIN * max(sizes), is_count * tolerance.counted)

    return [one for one in found if not is_explained(one)]


def is_unrepeatable(control: Sequence[Deviation], original: Record, tolerance: Tolerance) -> bool:
    """Whether the original starts from other parameters or data each time that it runs."""

    def is_initial(one: Deviation) -> bool:
        if one.quantity is Quantity.WEIGHT:  # a buffer has already seen the first batch
            return one.step == 0 and original.weights[one.subject].is_parameter
        return one.quantity is Quantity.LOSS and one.step == 1

    limit = UNREPEATABLE_NOISES * tolerance.noise
    return any(one.size > limit for one in excessive(control) if is_initial(one))


def describe(found: Sequence[Deviation], subject: str) -> Fault:
    """The first of them."""
    first = found[0]
    old, new = first.values
    label, advice = "", ""
    match first.quantity:
        case Quantity.LOSS:
            message = f"the loss of step {first.step} is {new:.6g}, but {old:.6g} in the original"
            label = "the loss differs here"
        case Quantity.RATE:
            message = (
                f"step {first.step} has a learning rate of {new:g}, but {old:g} in the original"
            )
        case Quantity.STEPS:
            message = f"the {subject} takes {new} steps, and the original {old}"
            label = "the last step"
        case Quantity.PRINTED:
            message = f"the {subject} prints `{new}`, and the original `{old}`"
        case Quantity.WEIGHT:
            # Gradients flow backwards, so the fault is at or behind the last layer that it reaches.
            alike = [
                one for one in found if (one.step, one.quantity) == (first.step, first.quantity)
            ]
            first = alike[-1] if first.step else first
            others = f", and so do {len(alike) - 1} more" if len(alike) > 1 else ""
            if first.step:
                share = f"by {first.size:.1%} of its change" if first.size < math.inf else "wholly"
                message = f"`{first.subject}` differs {share} after step {first.step}{others}"
                advice = "the losses agreed so far: look at the gradients and at the update"
            else:
                message = f"`{first.subject}` starts from other values than in the original{others}"
                advice = (
                    "look at the seed, at what draws random numbers first, and at what is loaded"
                )
            label = "its module is built here"
    return Fault(DIFFERENCE, message, first.position, label, advice)


def with_module(fault: Fault, original: Record, port: Record, tolerance: Tolerance) -> Fault:
    """Add the first call of a module that differs between two probed runs."""
    if not original.activations:
        return fault
    calls: defaultdict[str, list[Activation]] = defaultdict(list)
    for one in reversed(original.activations):
        calls[one.name].append(one)
    for new in port.activations:
        if not calls[new.name]:
            continue
        old = calls[new.name].pop()
        if old.sizes != new.sizes:  # no difference in itself: a port may pad
            continue
        if _differ(old.inputs, new.inputs, tolerance):
            cause, advice = "is given other values", "look at the data, and at what is done to it"
        elif _differ(old.outputs, new.outputs, tolerance):
            cause, advice = "returns other values for the same input", ""
        else:
            continue
        return replace(
            fault,
            message=f"{fault.message}: `{new.name}` {cause}",
            at=new.position,
            label="the first difference",
            help=advice,
            related=(fault.at, fault.label),
        )
    return replace(fault, help="every module returns the same: look at the targets and the loss")


def _differ(one: list[float], other: list[float], tolerance: Tolerance) -> bool:
    return relative(math.hypot(*map(gap, one, other)), norm(one)) > tolerance.loss
