"""What `placefix verify` and the simulated run tell each other. This module needs no torch.

The run appends one JSON line per event to a log, so that it survives a crash and so that worker
processes can add to it.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple


class Word(str, Enum):  # noqa: UP042 (Python 3.10 has no StrEnum)
    """An enumeration that JSON can hold."""


class Source(Word):
    """How a tensor came to be on its side."""

    CREATED = "created"
    MOVED = "moved"
    DISCARDED = "discarded"  # it was moved, and the copy thrown away
    CAST = "cast"  # to a type that means the host, such as `torch.LongTensor`
    LOADED = "loaded"
    OPTIMIZER = "optimizer"  # state that was restored
    BATCH = "batch"
    MODULE = "module"
    GENERATOR = "generator"


class Clash(Word):
    """Which of CUDA's rules an operation breaks."""

    MIXED = "mixed"  # a host tensor meets a device tensor
    INDEXED = "indexed"  # a host tensor is indexed by a device tensor
    NUMPY = "numpy"  # a device tensor goes to numpy
    HOST_ONLY = "host-only"  # a device tensor goes where torch takes only host tensors
    GENERATOR = "generator"  # a random generator is on the other side
    WORKER = "worker"  # a forked process uses the device


class Role(Word):
    """What a variable held."""

    DEVICE = "device"  # the GPU
    TENSOR = "tensor"  # a tensor on the GPU
    STRAY = "stray"
    STRAYS = "strays"  # a list of tensors, the stray among them


class Outcome(Word):
    STARTED = "started"  # stands if the process leaves without a word
    FINISHED = "finished"
    STEPS = "steps"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    NO_TORCH = "no-torch"


class Position(NamedTuple):
    """An expression, in `ast`'s units. Python 3.10 gives no columns."""

    path: str
    line: int
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None


@dataclass(frozen=True)
class Job:
    """What to run: a module, or a script whose text is in the file `text` if that is given."""

    log: str
    projects: list[str]
    target: str
    arguments: list[str]
    is_module: bool = False
    text: str | None = None
    steps: int | None = None
    gathers_evidence: bool = False

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Job:
        return cls(**json.loads(text))


@dataclass(frozen=True)
class Stray:
    """Where the value on the wrong side came from. `calls` are the user's, innermost first."""

    source: Source
    calls: tuple[Position, ...]
    library: Position | None = None
    holder: Position | None = None  # where its loader, or the module that it is or is in, was built
    name: str = ""  # the class of that module


@dataclass(frozen=True)
class Mismatch:
    clash: Clash
    operation: str
    strays: tuple[Stray, ...]  # the first is at fault; the others went into the same tensor
    calls: tuple[Position, ...]
    library: Position | None = None
    library_at_fault: bool = False


@dataclass(frozen=True)
class Evidence:
    """What a repair of one mismatch can rely on. Variables are given by their code."""

    at_origins: list[dict[str, Role]]  # for each stray: on every run of its line
    at_meeting: list[dict[str, Role]]  # for each of the user's calls
    operand: int | None  # the stray's position, if the operation always had two tensors
    used_on_host: bool  # somewhere else in the run, so moving it at its origin would break that


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    detail: str = ""
    steps: int = 0
    device_operations: int | None = None
    position: Position | None = None  # the user's line that failed


@dataclass
class Record:
    counts: dict[Mismatch, int] = field(default_factory=dict)  # in order of first occurrence
    evidence: dict[Mismatch, Evidence] = field(default_factory=dict)
    ending: Ending | None = None  # None if the simulation never started


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add_mismatch(
        self, mismatch: Mismatch, count: int, evidence: Evidence | None = None
    ) -> None:
        details = evidence and asdict(evidence)
        self._append({"mismatch": asdict(mismatch), "count": count, "evidence": details})

    def add_ending(self, ending: Ending) -> None:
        self._append({"ending": asdict(ending)})

    def _append(self, event: dict[str, Any]) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(event).encode() + b"\n")

    def read(self) -> Record:
        record = Record()
        # What follows the last line end is empty, or was cut off by a kill.
        for line in self.path.read_bytes().split(b"\n")[:-1]:
            event = json.loads(line)
            if fields := event.get("ending"):
                record.ending = _ending(**fields)
                continue
            mismatch = _mismatch(**event["mismatch"])
            record.counts[mismatch] = record.counts.get(mismatch, 0) + event["count"]
            if fields := event["evidence"]:
                record.evidence[mismatch] = _evidence(**fields)
        return record


def _position(fields: list[Any] | None) -> Position | None:
    return Position(*fields) if fields else None


def _ending(outcome: str, position: Any, **fields: Any) -> Ending:
    return Ending(Outcome(outcome), position=_position(position), **fields)


def _evidence(at_origins: list[Any], at_meeting: list[Any], **fields: Any) -> Evidence:
    def roles(frames: list[Any]) -> list[dict[str, Role]]:
        return [{path: Role(role) for path, role in frame.items()} for frame in frames]

    return Evidence(roles(at_origins), roles(at_meeting), **fields)


def _stray(source: str, calls: list[Any], library: Any, holder: Any, name: str) -> Stray:
    positions = tuple(Position(*call) for call in calls)
    return Stray(Source(source), positions, _position(library), _position(holder), name)


def _mismatch(
    clash: str,
    operation: str,
    strays: list[Any],
    calls: list[Any],
    library: Any,
    library_at_fault: bool,
) -> Mismatch:
    return Mismatch(
        Clash(clash),
        operation,
        tuple(_stray(**stray) for stray in strays),
        tuple(Position(*call) for call in calls),
        _position(library),
        library_at_fault,
    )
