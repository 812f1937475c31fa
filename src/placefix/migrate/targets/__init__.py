"""Migration targets. Each is ordered stages of shared and own steps, bound to its spellings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from placefix.rule import Rule


@dataclass(frozen=True)
class Target:
    name: str
    stages: Sequence[Sequence[Rule]]  # each runs until it has nothing more to change
    reports: Sequence[Rule]  # what they find in the ported code is left to do by hand
    notes: Sequence[str] = ()  # what holds for every port
    multi_device: Target | None = None  # what `--multi-device` chooses instead


def all_targets() -> dict[str, Target]:
    from placefix.migrate.targets import accelerator, xla

    return {target.name: target for target in (xla.TARGET, accelerator.TARGET)}
