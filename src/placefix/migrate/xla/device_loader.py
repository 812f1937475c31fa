"""Feed each step loop through `MpDeviceLoader`, which prefetches and syncs."""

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
    for found in prefetches(program):
        draft = Draft(program, spelling, found.loader)
        device = program.code(found.device) if found.device else draft.device()
        if not has_cpu_switch(program):
            draft.wrap(found.loader, draft.spell("pl.MpDeviceLoader("), f", {device})")
        elif found.is_in_bar:
            continue  # a generator would cost the bar its total
        else:
            draft.wrap(found.loader, draft.spell("device_batches("), f", {device})")
        yield draft.finding(
            "nothing ends this loop's steps", "wrap the loader where it is iterated"
        )
