"""How a run reports to placefix. This module needs no torch.

The run appends one JSON line per event to a file, so that it survives a crash and so that worker
processes can add to it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from .codec import decode, encode
from .events import (
    Activation,
    Barrier,
    Loss,
    LostClosure,
    Printed,
    Snapshot,
    Step,
    ThreadFailure,
    Traits,
    Weight,
)
from .protocol import Ending, Evidence, Mismatch, Occurrences, Operand, Outcome

Training = Step | Loss | Weight | Snapshot | Activation | Barrier | Traits
Event = Training | Printed | Occurrences | Operand | LostClosure | ThreadFailure | Ending
_KINDS = {kind.__name__: kind for kind in get_args(Event)}
STOPS = (Outcome.STEPS, Outcome.COMPILING)


@dataclass
class Record:
    counts: dict[Mismatch, int] = field(default_factory=dict)  # in order of first occurrence
    evidence: dict[Mismatch, Evidence] = field(default_factory=dict)
    operands: dict[int, list[Operand]] = field(default_factory=dict)
    ending: Ending | None = None  # None if the simulation never started
    steps: list[Step] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    weights: dict[str, Weight] = field(default_factory=dict)
    snapshots: dict[int | None, Snapshot] = field(default_factory=dict)
    activations: list[Activation] = field(default_factory=list)
    printed: list[Printed] = field(default_factory=list)
    barriers: list[Barrier] = field(default_factory=list)
    lost_closures: list[LostClosure] = field(default_factory=list)
    thread_failures: list[ThreadFailure] = field(default_factory=list)
    traits: Traits = field(default=Traits(is_half_precision=False, device_draws=0))

    def add(self, event: Event) -> None:
        match event:
            case Occurrences(mismatch, count, evidence):
                self.counts[mismatch] = self.counts.get(mismatch, 0) + count
                if evidence:
                    self.evidence[mismatch] = evidence
            case Operand():
                self.operands.setdefault(event.number, []).append(event)
            case Ending():
                # How the program reacts to being stopped does not count.
                if not (self.ending and self.ending.outcome in STOPS):
                    self.ending = event
            case Step():
                self.steps.append(event)
            case Loss():
                self.losses.append(event)
            case Weight():
                self.weights[event.name] = event
            case Snapshot():
                self.snapshots[event.step] = event
            case Activation():
                self.activations.append(event)
            case Printed():
                self.printed.append(event)
            case Barrier():
                self.barriers.append(event)
            case LostClosure():
                self.lost_closures.append(event)
            case ThreadFailure():
                self.thread_failures.append(event)
            case Traits():
                self.traits = event


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: Event) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(encode([type(event).__name__, os.getpid(), event]).encode() + b"\n")

    def count_steps(self, start: int) -> tuple[int, int]:
        """The steps logged after byte `start`, and the byte at which to go on."""
        with self.path.open("rb") as file:
            file.seek(start)
            lines = b"".join(file.read().rpartition(b"\n")[:2])
        return lines.count(b'["Step", '), start + len(lines)

    def read(self, renamed: Mapping[str, str]) -> Record:
        """Training is that of the first process to take a step. `renamed` maps parts of paths."""
        text = self.path.read_text(encoding="ascii")
        for old, new in renamed.items():
            text = text.replace(encode(old)[1:-1], encode(new)[1:-1])
        # What follows the last line end is empty, or was cut off by a kill.
        lines = [json.loads(line) for line in text.split("\n")[:-1]]
        trainer = next((process for kind, process, _ in lines if kind == Step.__name__), None)
        record = Record()
        for kind, process, data in lines:
            if trainer in (None, process) or not issubclass(_KINDS[kind], Training):
                record.add(decode(_KINDS[kind], data))
        return record
