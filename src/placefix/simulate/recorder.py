"""Count violations and let the program carry on."""

from __future__ import annotations

import multiprocessing
from collections import Counter
from collections.abc import Hashable

import torch

from .blame import Blame
from .gpu import Gpu, Violation
from .log import Log
from .marks import Mark, mark_of
from .modules import Modules
from .protocol import Mismatch, Occurrences, Source
from .stack import Trail
from .witness import Scene, Witness


class Recorder:
    """Logs a mismatch when it first occurs, and its repeats and its evidence at the end."""

    def __init__(self, gpu: Gpu, modules: Modules, log: Log, witness: Witness | None) -> None:
        self.witness = witness
        self.gpu, self.log, self.blame = gpu, log, Blame(gpu, modules)
        self.diagnosed: dict[Hashable, Mismatch] = {}
        self.repeats: Counter[Mismatch] = Counter()
        self.scenes: dict[Mismatch, Scene] = {}

    def __call__(self, violation: Violation) -> None:
        meeting = self.gpu.stack.trail()
        marks = map(mark_of, violation.strays or [None])
        for mismatch in dict.fromkeys(self._diagnose(violation, mark, meeting) for mark in marks):
            # A worker process gets no chance to flush.
            if mismatch in self.repeats and multiprocessing.parent_process() is None:
                self.repeats[mismatch] += 1
            else:
                self.repeats[mismatch] = 0
                self.log.add(Occurrences(mismatch, 1))

    def _diagnose(self, violation: Violation, mark: Mark | None, meeting: Trail) -> Mismatch:
        key = (violation.clash, violation.operation, mark, meeting)
        if key not in self.diagnosed:
            with torch._C.DisableTorchFunction():
                module = self.blame.unmoved_module(mark) if mark else None
                mismatch = self.blame.mismatch(violation, mark, module, meeting)
                if self.witness and mark and mismatch not in self.scenes:
                    is_module = mismatch.strays[0].source is Source.MODULE
                    module, built = (
                        (module, self.blame.owner_of(module)[:1]) if is_module else (None, ())
                    )
                    self.scenes[mismatch] = self.witness.scene(violation, mark, module, built)
            self.diagnosed[key] = mismatch
        return self.diagnosed[key]

    def flush(self) -> None:
        for mismatch, repeats in list(self.repeats.items()):
            scene = self.scenes.get(mismatch)
            evidence = self.witness.evidence(scene) if self.witness and scene else None
            self.log.add(Occurrences(mismatch, repeats, evidence))
            self.repeats[mismatch] = 0
