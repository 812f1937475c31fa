"""The job that a run is given, and its mismatches and ending. This module needs no torch."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

PROBE = "__placefix_operand__"  # the builtin that logs an `Operand`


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
    NO_XLA = "no-xla"  # the detail is torch's version
    COMPILING = "compiling"  # stopped, because every further step would compile too


class Backend(Word):
    GPU = "gpu"  # simulated
    XLA = "xla"


class Draws(Word):
    """Where the device's random numbers come from."""

    NATIVE = "native"  # XLA's own generator; on the simulated GPU, the host's
    OWN_STREAM = "own-stream"  # a host generator that only the device draws from
    HOST_STREAM = "host-stream"  # the host's default generator


class Position(NamedTuple):
    """An expression, in `ast`'s units. Python 3.10 gives no columns."""

    path: str
    line: int
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None


@dataclass(frozen=True)
class Comparing:
    """What makes two runs comparable. Both are seeded."""

    draws: Draws = Draws.NATIVE
    noise: float = 0.0  # relative; a control run adds it to outputs and gradients
    probed_step: int | None = None  # the step whose activations are recorded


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
    backend: Backend = Backend.GPU
    needs_xla: bool = False  # for this run or a later one
    comparing: Comparing | None = None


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


class Container(Word):
    NONE = "none"
    LIST = "list"
    ROWS = "rows"  # a list of lists
    TUPLE = "tuple"
    DICT = "dict"
    MAPPING = "mapping"  # of another class


class Leaf(Word):
    ARRAY = "array"  # a tensor that has dimensions
    SCALAR = "scalar"  # one that has none
    NUMBER = "number"
    MODULE = "module"
    OTHER = "other"


@dataclass(frozen=True)
class Operand:
    """A value of the probed expression with this number. The flags hold for any tensor in it."""

    number: int
    container: Container
    leaves: tuple[Leaf, ...]  # the value itself, or its items
    on_device: bool
    on_host: bool
    has_graph: bool
    host_origins: tuple[Position, ...]  # lines


@dataclass(frozen=True)
class Occurrences:
    mismatch: Mismatch
    count: int
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    detail: str = ""
    steps: int = 0
    device_operations: int | None = None
    position: Position | None = None  # the user's line that failed
