"""What a run found and what it would change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placefix.engine.findings import key
from placefix.model.blind_spot import BlindSpot, one_for_each_line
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


def combined(parts: Sequence[Outcome]) -> Outcome:
    """One outcome, from those of files that have nothing to do with each other."""
    changes = (change for part in parts for change in part.changes)
    problems = (problem for part in parts for problem in part.problems)
    return Outcome(
        findings=tuple(sorted((one for part in parts for one in part.findings), key=key)),
        fixed=tuple(one for part in parts for one in part.fixed),
        changes=tuple(sorted(changes, key=lambda change: change.path)),
        problems=tuple(sorted(problems, key=lambda problem: problem.path)),
        tied=tuple(paths for part in parts for paths in part.tied),
        blind_spots=tuple(one_for_each_line(one for part in parts for one in part.blind_spots)),
    )
