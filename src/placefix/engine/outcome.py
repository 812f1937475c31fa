"""What a run found and what it would change."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from placefix.model.blind_spot import BlindSpot
from placefix.model.finding import Finding
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem


@dataclass(frozen=True)
class FileChange:
    before: SourceFile
    after: SourceFile

    @property
    def path(self) -> Path:
        return self.before.path


@dataclass(frozen=True)
class Outcome:
    """Nothing is written until this is handed to `engine.write`."""

    findings: tuple[Finding, ...] = ()  # what is left, with positions in the new text
    fixed: tuple[Finding, ...] = ()  # with positions in the text of the round that fixed each
    changes: tuple[FileChange, ...] = ()
    problems: tuple[FileProblem, ...] = ()
    tied: tuple[frozenset[Path], ...] = ()  # files whose changes only work together
    blind_spots: tuple[BlindSpot, ...] = ()

    @property
    def fixed_by_rule(self) -> Counter[str]:
        return Counter(finding.rule for finding in self.fixed)
