"""Runs Python's cycle collector only where it has something to find."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_STALE_SHARE = 1 / 3  # a search walks all that is live too, so it does not pay for less
_GROWTH = 1.25
_MANY_BLOCKS = 3_000_000  # about 300 MB


@contextmanager
def collector_paused() -> Iterator[None]:
    """Trees are many small objects that all survive, so looking for garbage only costs time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def existing_objects_skipped() -> Iterator[None]:
    """Keep the collector from searching the trees that are loaded, which have no cycles."""
    skip_existing_objects()
    try:
        yield
    finally:
        gc.unfreeze()


def skip_existing_objects() -> None:
    """For trees that were loaded since `existing_objects_skipped` began."""
    gc.freeze()


def collect(*, among_skipped: bool = False) -> None:
    """Within `existing_objects_skipped`: free the garbage, and skip what is left from now on."""
    if among_skipped:
        gc.unfreeze()
    gc.collect()
    skip_existing_objects()


class Collector:
    """Frees the analyses that edits have made stale, once they are a fair share of memory."""

    def __init__(self) -> None:
        self._stale = 0.0
        self._blocks = 0  # in use when there was last no garbage: at the first edit, or a search

    def note_stale(self, share_of_analysis: float) -> None:
        self._blocks = self._blocks or sys.getallocatedblocks()
        self._stale += share_of_analysis
        # Checking an edit leaves garbage too, however small the edit is.
        has_piled_up = sys.getallocatedblocks() > self._blocks + _MANY_BLOCKS
        is_due = self._stale > _STALE_SHARE and self._is_much_to_gain(share_of_analysis)
        if has_piled_up or is_due:
            gc.collect()
            self._stale, self._blocks = 0.0, sys.getallocatedblocks()

    def _is_much_to_gain(self, latest_share: float) -> bool:
        """What earlier edits left shows as growth. The latest has yet to be analysed again."""
        blocks = sys.getallocatedblocks()
        return blocks > self._blocks * _GROWTH or blocks * latest_share > _MANY_BLOCKS
