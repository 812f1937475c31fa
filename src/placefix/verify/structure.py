"""How the port's models and files differ from the original's, whatever their numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from placefix.report.words import location
from placefix.simulate.protocol import Backend, Outcome
from placefix.verify import faults
from placefix.verify.faults import LOST_OUTPUT, TRAINING, Fault
from placefix.verify.process import Run


def structural_differences(original: Run, port: Run) -> Iterator[Fault]:
    old = original.record.weights
    pairs = [(old[name], new) for name, new in port.record.weights.items() if name in old]
    for before, after in pairs:
        if before.shared_with and not after.shared_with:
            yield faults.untied(after, before.shared_with, "in the original")
        elif after.shared_with and not before.shared_with:
            message = f"`{after.name}` is `{after.shared_with}`, but not in the original"
            yield Fault(TRAINING, message, after.built, "built here", "")
    trained = [
        (before, after) for before, after in pairs if before.has_gradient and before.in_module
    ]
    if left := [after for before, after in trained if before.on_device and not after.on_device]:
        yield faults.on_the_host(left)
    elif (
        original.ending.device_operations
        and port.ending.device_operations == 0
        and port.is_complete
    ):
        advice = "choose the device that the port is for"
        yield Fault(
            TRAINING, "nothing runs on the device, as it does in the original", None, "", advice
        )
    if dropped := [after for before, after in trained if before.is_held and not after.is_held]:
        yield faults.not_held(dropped, port.record)
    elif len(port.record.steps) >= len(original.record.steps):
        has_optimizer = any(one.is_held for one in old.values())
        updated = (after for before, after in trained if before.is_held or not has_optimizer)
        if idle := [after for after in updated if not after.has_gradient]:
            yield faults.without_gradient(idle)


def lost_files(original: Run, port: Run) -> Iterator[Fault]:
    """A name may hold a score or a time, so any new file of the same type stands in for it."""
    if not original.ending.outcome is port.ending.outcome is Outcome.FINISHED:
        return
    old, new = (
        {re.sub(r"\d+", "0", str(path)): path for path in sorted(run.written)}
        for run in (original, port)
    )
    renamed = {new[name].suffix for name in new.keys() - old.keys()}
    if lost := [
        path for name, path in old.items() if name not in new and path.suffix not in renamed
    ]:
        message = f"the original writes {location(lost[0])}, and the port does not"
        advice = "`xm.save` writes only in the first process of a host"
        yield Fault(LOST_OUTPUT, message, None, "", advice if port.backend is Backend.XLA else "")
