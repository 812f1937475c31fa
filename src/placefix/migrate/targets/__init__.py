"""The targets of `migrate`. Each is stages of steps, in order, bound to its own spellings."""

from __future__ import annotations

from placefix.migrate.common.step import Target
from placefix.migrate.targets import accelerator, cuda, xla


def all_targets() -> dict[str, Target]:
    targets = (cuda.TARGET, *map(cuda.after_cuda, (xla.TARGET, accelerator.TARGET)))
    return {target.name: target for target in targets} | {"gpu": cuda.TARGET}
