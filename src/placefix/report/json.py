"""Findings as a JSON list."""

from __future__ import annotations

import json
from collections.abc import Sequence

from placefix.model.finding import Finding, Label
from placefix.report.edits import Replacement, with_replacements
from placefix.report.words import Region
from placefix.source.file import short_path


def json_report(findings: Sequence[Finding]) -> str:
    return json.dumps([_finding(*pair) for pair in with_replacements(findings)], indent=2)


def _finding(finding: Finding, replacements: list[Replacement]) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "message": finding.message,
        **_label(finding.at),
        "related": finding.related and _label(finding.related),
        "help": finding.help,
        "note": finding.note or None,
        "safety": finding.safety,
        "edits": [{**_region(region), "text": text} for region, text in replacements],
    }


def _label(label: Label) -> dict[str, object]:
    return {**_region(Region.of(label.span)), "label": label.text}


def _region(region: Region) -> dict[str, object]:
    return {**region._asdict(), "path": short_path(region.path).as_posix()}
