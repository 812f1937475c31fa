"""Count violations and let the program carry on."""

from __future__ import annotations

import multiprocessing
from collections import Counter
from collections.abc import Hashable

import torch

from .blame import Blame
from .gpu import Gpu, Violation
from .marks import mark_of
from .protocol import Log, Mismatch


class Recorder:
    """Logs a mismatch when it first occurs, and its repeats at the end."""

    def __init__(self, gpu: Gpu, log: Log) -> None:
        self.stack, self.log, self.blame = gpu.stack, log, Blame(gpu.stack)
        self.diagnosed: dict[Hashable, Mismatch] = {}
        self.counts: Counter[Mismatch] = Counter()

    def __call__(self, violation: Violation) -> None:
        meeting = self.stack.trail()
        found = {}
        for mark in map(mark_of, violation.strays or [None]):
            key = (violation.clash, violation.operation, mark, meeting)
            if key not in self.diagnosed:
                with torch._C.DisableTorchFunction():
                    self.diagnosed[key] = self.blame.mismatch(violation, mark, meeting)
            found[self.diagnosed[key]] = None
        for mismatch in found:
            # A worker process gets no chance to flush.
            if mismatch in self.counts and multiprocessing.parent_process() is None:
                self.counts[mismatch] += 1
            else:
                self.counts[mismatch] = 0
                self.log.add_mismatch(mismatch, 1)

    def flush(self) -> None:
        for mismatch, repeats in list(self.counts.items()):
            if repeats:
                self.log.add_mismatch(mismatch, repeats)
                self.counts[mismatch] = 0
