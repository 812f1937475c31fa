"""What an observed run records about its training. This module needs no torch.

Steps count from 1.
"""

from __future__ import annotations

from dataclasses import dataclass

from .protocol import Position, Word


@dataclass(frozen=True)
class Step:
    number: int
    learning_rates: list[float]
    position: Position | None
    unsynced: int = 0  # on XLA: how many earlier updates of these weights had not run yet


@dataclass(frozen=True)
class Loss:
    """The number that one backward pass of a step started from."""

    step: int
    value: float
    position: Position | None


@dataclass(frozen=True)
class Weight:
    """A parameter or a buffer. It is recorded again when any of this changes."""

    name: str  # `GPT.head.weight`; the second model of that class is `GPT#2`
    shape: list[int]
    built: Position | None  # its module
    moved: Position | None
    on_device: bool
    is_half: bool
    is_parameter: bool = True
    in_module: bool = True  # or else only an optimizer knows it
    is_held: bool = False  # by an optimizer
    has_gradient: bool = False  # at some step
    was_used: bool = False  # its module was called while it required a gradient
    shared_with: str = ""  # the first name of the same tensor
    was_shared_with: str = ""  # the same, before the model was moved


@dataclass(frozen=True)
class Snapshot:
    """Samples of the weights that were ready, by name. The same elements are taken every time."""

    step: int | None  # they went into this step; None at the end of the run
    values: dict[str, list[float]]
    gradients: dict[str, list[float]]
    checksums: dict[str, int]  # of all elements; at first sight and at the end


@dataclass(frozen=True)
class Activation:
    """Samples of what went into and came out of one call of a module, in the probed step."""

    name: str
    sizes: list[int]  # of the input and the output
    inputs: list[float]
    outputs: list[float]
    position: Position | None


@dataclass(frozen=True)
class Printed:
    """A line with a digit in it, from standard output or from `logging`."""

    text: str
    position: Position | None


class Cause(Word):
    SYNC = "sync"
    READ = "read"
    FALLBACK = "fallback"


@dataclass(frozen=True)
class Variation:
    """What sets a graph apart from the one that was compiled before it."""

    description: str
    position: Position | None


@dataclass(frozen=True)
class Barrier:
    """A point at which XLA had to run what it had traced, or hand over a value."""

    step: int
    cause: Cause
    operation: str
    calls: tuple[Position, ...]
    compiles: int
    executions: int
    variation: Variation | None = None


@dataclass(frozen=True)
class LostClosure:
    """A step closure that no sync followed."""

    position: Position | None


@dataclass(frozen=True)
class ThreadFailure:
    detail: str
    position: Position | None


@dataclass(frozen=True)
class Traits:
    is_half_precision: bool
    device_draws: int  # how often the device drew random numbers
