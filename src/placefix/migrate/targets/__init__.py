"""The targets of `migrate`. Each is stages of steps, in order, bound to its own spellings."""

from __future__ import annotations

from placefix.migrate.common.step import Target
from placefix.migrate.targets import accelerator, xla


def all_targets() -> dict[str, Target]:
    return {target.name: target for target in (xla.TARGET, accelerator.TARGET)}
