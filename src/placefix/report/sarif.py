"""Findings, with their fixes, as a SARIF 2.1.0 log."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from placefix.model.finding import Finding, Label
from placefix.report.edits import Replacement, with_replacements
from placefix.report.words import Region, location
from placefix.rule import Rule
from placefix.source.file import short_path
from placefix.source.problem import FileProblem

Object = dict[str, object]


def sarif_report(
    findings: Sequence[Finding], problems: Sequence[FileProblem], rules: Mapping[str, Rule]
) -> str:
    names = sorted({finding.rule for finding in findings} & rules.keys())
    driver = {
        "name": "placefix",
        "version": version("placefix"),
        "rules": [_rule(rules[name]) for name in names],
    }
    invocation = {
        # Code scanning drops a whole log that says false, but the other files' results are good.
        "executionSuccessful": True,
        "toolExecutionNotifications": [_notification(problem) for problem in problems],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\r", "\n"],
        "results": [_result(*pair) for pair in with_replacements(findings)],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule: Rule) -> Object:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "help": {"text": rule.manual, "markdown": rule.manual},
    }


def _notification(problem: FileProblem) -> Object:
    return {
        "level": "warning",  # in SARIF, an error here means that the run failed
        "message": _message(
            f"{location(problem.path, problem.cell, problem.line)}: {problem.cause}"
        ),
        "locations": [{"physicalLocation": {"artifactLocation": _artifact(problem.path)}}],
    }


def _result(finding: Finding, replacements: list[Replacement]) -> Object:
    words = (finding.message, f"help: {finding.help}", finding.note and f"note: {finding.note}")
    return {
        "ruleId": finding.rule,
        "level": "error",
        "message": _message("\n".join(filter(None, words))),
        "locations": [_location(finding.at)],
        "relatedLocations": [_location(finding.related)] if finding.related else [],
        "fixes": _fixes(finding, replacements),
        "properties": {"safety": finding.safety},
    }


def _fixes(finding: Finding, replacements: list[Replacement]) -> list[Object]:
    by_path: dict[Path, list[Object]] = {}
    for region, text in replacements:
        replacement: Object = {"deletedRegion": _region(region), "insertedContent": {"text": text}}
        by_path.setdefault(region.path, []).append(replacement)
    changes = [
        {"artifactLocation": _artifact(path), "replacements": by_path[path]} for path in by_path
    ]
    return [{"description": _message(finding.help), "artifactChanges": changes}] if changes else []


def _location(label: Label) -> Object:
    region = Region.of(label.span)
    artifact = {"artifactLocation": _artifact(region.path)}
    if region.cell is None:
        physical = {**artifact, "region": _region(region)}
        return {"physicalLocation": physical, "message": _message(label.text)}
    # A cell's lines are not those of the notebook's JSON, and viewers demand some region.
    return {
        "physicalLocation": {**artifact, "region": {"startLine": 1}},
        "message": _message(f"cell {region.cell}, line {region.line}: {label.text}"),
        "properties": {"cell": region.cell, "region": _region(region)},
    }


def _artifact(path: Path) -> Object:
    path = short_path(path)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))}


def _region(region: Region) -> Object:
    return {
        "startLine": region.line,
        "startColumn": region.column,
        "endLine": region.end_line,
        "endColumn": region.end_column,
    }


def _message(text: str) -> Object:
    """In a message, `{0}` is a placeholder and `[a](b)` is a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
