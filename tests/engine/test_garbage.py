import gc
import weakref

import pytest

from placefix.analysis import Analysis
from placefix.engine import garbage, run, survey, trees
from placefix.source.file import SourceFile

CODE = "import torch\ndef f(x: torch.Tensor):\n    return x + torch.ones(3)\n"


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize(
    ("shares", "blocks", "is_freed"),
    [
        ([1.0], 200, True),
        ([0.2, 0.2], 200, True),
        ([0.2], 200, False),
        ([1.0], 110, False),
        ([0.01], 4_000_000, True),
    ],
)
def test_stale_work_is_freed_once_there_is_enough_of_it(monkeypatch, shares, blocks, is_freed):
    with garbage.collector_paused():
        monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: 100)
        collector, stale = garbage.Collector(), weakref.ref(Cycle())
        collector.note_stale(0.01)
        monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: blocks)
        for share in shares:
            collector.note_stale(share)
        assert (stale() is None) == is_freed


@pytest.mark.parametrize(("shares", "is_freed"), [([0.8], True), ([0.4, 0.4], False)])
def test_a_large_analysis_is_freed_before_it_is_made_again(monkeypatch, shares, is_freed):
    with garbage.collector_paused():
        monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: 5_000_000)
        collector, stale = garbage.Collector(), weakref.ref(Cycle())
        for share in shares:
            collector.note_stale(share)
        assert (stale() is None) == is_freed


def test_what_outlives_one_collection_waits_for_a_thorough_one():
    with garbage.collector_paused(), garbage.existing_objects_skipped():
        kept, dropped = Cycle(), weakref.ref(Cycle())
        garbage.collect()
        kept = weakref.ref(kept)
        garbage.collect()
        assert (kept() is None, dropped() is None) == (False, True)
        garbage.collect(among_skipped=True)
        assert kept() is None


@pytest.mark.parametrize("lines_held", [0, trees.MOST_LINES_HELD])
def test_a_run_leaves_nothing_hidden_from_the_collector(tmp_path, monkeypatch, lines_held):
    monkeypatch.setattr(survey, "SMALL_PROJECT", 0)
    monkeypatch.setattr(trees, "MOST_LINES_HELD", lines_held)
    assert run.fix([SourceFile(tmp_path / f"{name}.py", CODE) for name in "ab"]).changes
    assert gc.get_freeze_count() == 0


def test_the_traces_of_an_edited_file_are_freed_at_once(tmp_path):
    file = SourceFile(tmp_path / "main.py", CODE)
    analysis = Analysis([file], read=lambda path: None, is_traced=True)
    (seen,) = analysis._live.interpret([file.path]).wanted.values()
    assert all(trace.snapshots for trace in seen.traces.values())
    analysis.update(file.with_text(""))
    assert not any(trace.values or trace.snapshots for trace in seen.traces.values())
