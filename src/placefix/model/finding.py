"""What a rule reports."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from placefix.model.changes import Change
from placefix.model.consequence import Consequence
from placefix.source.file import Span


class Safety(StrEnum):
    SAFE = "safe"  # a CPU-only run computes the same
    UNSAFE = "unsafe"  # it may not, or a caller out of sight may notice
    MANUAL = "manual"  # advice only


@dataclass(frozen=True)
class Fix:
    """Changes that apply together or not at all."""

    changes: tuple[Change, ...]
    safety: Safety = Safety.SAFE


@dataclass(frozen=True)
class Label:
    span: Span
    text: str


@dataclass(frozen=True)
class Finding:
    """One problem: `at` is the place at fault and `related` the place where it shows.

    `help` is one line that says what to do, and serves as the title of the fix.
    """

    message: str
    at: Label
    help: str
    related: Label | None = None
    fix: Fix | None = None
    rule: str = ""  # filled in by the rule that yields it
    note: str = ""  # filled in by the engine when it withholds the fix: why
    is_observed: bool = False  # seen in a run, where no fix was looked for
    consequence: Consequence | None = None  # only in a port

    @property
    def safety(self) -> Safety:
        return self.fix.safety if self.fix else Safety.MANUAL
