"""The lines that close a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from rich.text import Text

from placefix.engine.outcome import Outcome
from placefix.model.finding import Finding, Safety
from placefix.report.words import count
from placefix.rule import Rule
from placefix.source.file import SourceFile
from placefix.training.cpu_scripts import trains_without_a_device

_NO_FILES = "No file was checked."


def check_summary(findings: Sequence[Finding], files: int) -> str:
    if not files:
        return _NO_FILES
    if not findings:
        return f"No findings in {count(files, 'file')}."
    found = f"{count(len(findings), 'finding')} in {count(files, 'file')} checked"
    return f"{found}: {_remedies(findings, '`placefix fix` repairs')}."


def device_hint(files: Sequence[SourceFile]) -> list[str]:
    """One line for a training program that has no device, which has no mismatch either."""
    hint = "This code trains on the CPU only; `placefix migrate --to cuda` makes it use a GPU."
    return [hint] if trains_without_a_device(files) else []


def unchanged_summary(findings: Sequence[Finding], files: int) -> str:
    if any(finding.safety is Safety.SAFE for finding in findings):  # their fixes were declined
        return "Nothing was written."
    return f"Nothing to change in {count(files, 'file')}." if files else _NO_FILES


def left_summary(findings: Sequence[Finding]) -> str:
    return f"{count(len(findings), 'finding')} left: {_remedies(findings, 'a new run may repair')}."


def changes_summary(outcome: Outcome) -> str:
    return f"{count(len(outcome.fixed), 'fix', 'fixes')} in {count(len(outcome.changes), 'file')}"


def ported_table(outcome: Outcome, rules: Mapping[str, Rule]) -> Text:
    """One row for each rule that changed something: how often, and what it does."""
    counts = outcome.fixed_by_rule
    width = max(map(len, counts), default=0)
    return Text("\n").join(
        Text.assemble(f"{times:>5}  ", (name.ljust(width), "green"), f"  {rules[name].summary}")
        for name, times in counts.most_common()
    )


def _remedies(findings: Sequence[Finding], for_safe: str) -> str:
    counts = Counter(finding.safety for finding in findings)
    safe, unsafe, manual = counts[Safety.SAFE], counts[Safety.UNSAFE], counts[Safety.MANUAL]
    parts = (
        safe and f"{for_safe} {safe:,}",
        unsafe and f"{count(unsafe, 'unsafe fix needs', 'unsafe fixes need')} --unsafe-fixes",
        manual and f"{manual:,} to handle by hand",
    )
    return ", ".join(part for part in parts if part)
