"""When XLA's compiles are more than a warm-up. This module needs no torch.

A sound loop compiles a handful of graphs: the first step, the later ones, a short last batch, a
step that logs.
"""

from __future__ import annotations

from collections.abc import Sequence

WARM_UP_COMPILES = 6  # at one line
CERTAIN_COMPILES = 24  # a run that is still compiling after these is stopped
UNSYNCED_STEPS = 16  # an inner loop may put a few steps into one graph on purpose
RECOMPILED_STEPS = 5  # without a sync, each takes about twice as long as the one before


def keeps_compiling(compiled: Sequence[bool]) -> bool:
    """`compiled` says of each graph that one line ran, in order, whether it was new."""
    later = compiled[len(compiled) // 2 :]
    if sum(compiled) <= WARM_UP_COMPILES:
        return len(compiled) == WARM_UP_COMPILES and all(compiled)
    return sum(later) >= max(3, len(later) / 5)
