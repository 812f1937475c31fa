"""Feed a step loop through `MpDeviceLoader`, where its thread can lose and reorder nothing."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.batches import prefetches
from placefix.training.devices import has_cpu_switch
from placefix.training.program import Program

NAME = "device-loader"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    if has_cpu_switch(program):
        return  # `MpDeviceLoader` refuses the CPU
    for found in prefetches(program):
        draft = Draft(program, spelling, found.loader)
        device = program.code(found.device) if found.device else draft.device()
        draft.wrap(found.loader, draft.spell("pl.MpDeviceLoader("), f", {device})")
        yield draft.finding(
            "nothing ends this loop's steps", "wrap the loader where it is iterated"
        )
