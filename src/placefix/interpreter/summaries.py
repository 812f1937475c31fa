"""What a function does for any arguments, and what a class's `__init__` builds.

Summaries are immutable and hold no `ast` node or live value. A caller makes values of its own from
them, so it can change nothing that another caller sees.
"""

from __future__ import annotations

from dataclasses import dataclass

from placefix.interpreter.values import (
    Certainty,
    Constant,
    DeviceTest,
    External,
    Other,
    Placed,
    Plain,
    RecordType,
    Unknown,
)
from placefix.model.changes import ContainerKind

# Stands for a definition, an origin or a call site: its index in `Observations.referents` of the
# summarised file.
Reference = int


@dataclass(frozen=True, slots=True)
class AcceleratorSummary:
    backend: str
    is_used: bool
    literal: str | None


@dataclass(frozen=True, slots=True)
class PlaceSummary:
    roots: tuple[str | AcceleratorSummary, ...] = ()  # a string: wherever that parameter is
    origins: tuple[Reference, ...] = ()
    has_symbols: bool = False
    is_chosen: bool = False


@dataclass(frozen=True, slots=True)
class Passed:
    """The argument itself."""

    parameter: str


@dataclass(frozen=True, slots=True)
class PlacedSummary:
    kind: type[Placed] = Unknown
    place: PlaceSummary = PlaceSummary()
    rank: int | None = None
    certainty: Certainty = Certainty.SOMETIMES
    alternative: Other | None = None
    is_presumed: bool = False
    has_graph: bool = False
    is_packed: bool = False
    is_parameter: bool = False
    was_tensor: bool = False  # on some path
    has_shape: bool = False
    is_device: bool = False
    is_module: bool = False
    is_output: bool = False
    may_be_array: bool = False


@dataclass(frozen=True, slots=True)
class SequenceSummary:
    items: tuple[ValueSummary, ...] | None
    rest: ValueSummary | None
    is_list: bool
    fields: tuple[str, ...]
    builtin: ContainerKind | None


@dataclass(frozen=True, slots=True)
class MappingSummary:
    items: tuple[tuple[object, ValueSummary], ...]
    rest: ValueSummary | None


@dataclass(frozen=True, slots=True)
class ChoiceSummary:
    options: tuple[ValueSummary, ...]


@dataclass(frozen=True, slots=True)
class ModelSummary:
    has_weights: bool
    returns_tensor: bool
    hidden_by: Reference | None


@dataclass(frozen=True, slots=True)
class InstanceSummary:
    kind: str
    cls: Reference | None
    call_site: Reference | None
    place: PlaceSummary
    contents: ValueSummary | None
    may_be_missing: bool
    model: ModelSummary | None


@dataclass(frozen=True, slots=True)
class Referenced:
    """A function, a class, a loader or the like."""

    reference: Reference


Immutable = Constant | Plain | External | DeviceTest | RecordType
ValueSummary = (
    Immutable
    | Passed
    | PlacedSummary
    | SequenceSummary
    | MappingSummary
    | ChoiceSummary
    | InstanceSummary
    | Referenced
)


@dataclass(frozen=True, slots=True)
class FunctionSummary:
    """The sets hold names of parameters."""

    result: ValueSummary = PlacedSummary()
    tensors: frozenset[str] = frozenset()  # every call uses these as tensors
    likely_tensors: frozenset[str] = frozenset()  # some path does
    annotated_tensors: frozenset[str] = frozenset()  # which a caller may still leave None
    presumed_tensors: frozenset[str] = frozenset()  # for which a number would do as well
    tensors_or_arrays: frozenset[str] = frozenset()
    builds_on: frozenset[str] = frozenset()  # these name the device of a tensor that it returns
    keeps: tuple[tuple[str, ValueSummary], ...] = ()  # the host tensors that it stores in `self`
    returns_loader: bool = False
    leaves_device: bool = False  # it calls `.cpu()` or `.numpy()`


@dataclass(frozen=True, slots=True)
class ClassSummary:
    attributes: tuple[tuple[str, ValueSummary], ...] = ()
    always_set: frozenset[str] = frozenset()
    has_weights: bool = False
    learns: bool = False

    def attribute(self, name: str) -> ValueSummary | None:
        return next((value for key, value in self.attributes if key == name), None)
