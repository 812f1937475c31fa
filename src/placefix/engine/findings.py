"""Turns what the rules yield into what the user sees: once each, in order, minus the ignored."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from pathlib import Path

from placefix.analysis import Facts
from placefix.engine.footprint import changes_of, subject
from placefix.engine.suppress import is_protected, is_silenced
from placefix.model.finding import Finding, Safety
from placefix.rule import Rule
from placefix.source.file import SourceFile, short_path

Key = tuple[Path, int, int, str, str]


def key(finding: Finding) -> Key:
    """Equal for duplicates, and sorts by file and position."""
    span = finding.at.span
    return span.file.path, span.start, -span.end, finding.rule, finding.message


def find(
    analyze: Callable[[tuple[Path, ...]], Facts], paths: tuple[Path, ...], rules: Iterable[Rule]
) -> tuple[list[Finding], set[Path]]:
    """What the rules find from the facts of some files, and the files too deep for one of them."""
    facts = analyze(paths)
    findings: list[Finding] = []
    overwhelmed = []
    for rule in rules:
        try:
            findings += list(rule.findings(facts))
        except RecursionError:
            overwhelmed.append(rule)
    if not overwhelmed or len(paths) < 2:
        return findings, set(paths if overwhelmed else ())
    too_deep: set[Path] = set()
    for half in (paths[: len(paths) // 2], paths[len(paths) // 2 :]):
        more, culprits = find(analyze, half, overwhelmed)
        findings += more
        too_deep |= culprits
    return findings, too_deep


def screen(findings: Iterable[Finding], named: Container[Path]) -> dict[Key, Finding]:
    """Keep the findings that show in the named files, with the fixes that stay inside them."""
    kept: dict[Key, Finding] = {}
    for finding in findings:
        labels = filter(None, (finding.at, finding.related))
        if not any(label.span.file.path in named for label in labels):
            continue
        twin = kept.get(key(finding))
        if (twin and twin.safety is Safety.SAFE) or is_silenced(finding.at.span, finding.rule):
            continue
        screened = _with_allowed_fix(finding, named)
        if not twin or (screened.fix and (not twin.fix or screened.safety is Safety.SAFE)):
            kept[key(finding)] = screened
    return kept


def withhold(finding: Finding, reason: str) -> Finding:
    return replace(finding, fix=None, note=f"not fixed: {reason}")


def files_of(finding: Finding) -> set[SourceFile]:
    """Every file that a finding points into."""
    labels = filter(None, (finding.at, finding.related))
    return {label.span.file for label in labels} | {change.file for change in changes_of(finding)}


def paths_of(finding: Finding) -> set[Path]:
    return {file.path for file in files_of(finding)}


def _with_allowed_fix(finding: Finding, named: Container[Path]) -> Finding:
    changes = changes_of(finding)
    if not changes or finding.safety is Safety.MANUAL:
        return replace(finding, fix=None)
    if others := sorted({change.file.path for change in changes if change.file.path not in named}):
        names = ", ".join(str(short_path(other)) for other in others)
        return withhold(finding, f"the fix edits {names}; name that in the same run")
    for change in changes:
        if is_protected(change.file, subject(change), finding.rule):
            name = short_path(change.file.path)
            return withhold(finding, f"the fix edits ignored code in {name}")
    return finding
