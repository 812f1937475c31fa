import weakref

import pytest

from placefix.engine import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize(
    ("shares", "blocks", "is_freed"),
    [([1.0], 200, True), ([0.2, 0.2], 200, True), ([0.2], 200, False), ([1.0], 110, False)],
)
def test_stale_work_is_freed_once_there_is_enough_of_it(monkeypatch, shares, blocks, is_freed):
    with garbage.collector_paused():
        monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: 100)
        collector, stale = garbage.Collector(), weakref.ref(Cycle())
        monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks)
        for share in shares:
            collector.note_stale(share)
        assert (stale() is None) == is_freed
