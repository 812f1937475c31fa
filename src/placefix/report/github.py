"""Findings and problems as workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

import re
from pathlib import Path

from placefix.model.finding import Finding
from placefix.report.words import Region, location, printable
from placefix.source.file import short_path
from placefix.source.problem import FileProblem


def finding_annotation(finding: Finding) -> str:
    region = Region.of(finding.at.span)
    lines = [f"{region}: {finding.message}"]
    if finding.related:
        lines.append(f"{Region.of(finding.related.span)}: {finding.related.text}")
    lines.append(f"help: {finding.help}")
    if finding.note:
        lines.append(f"note: {finding.note}")
    position = {}
    if region.cell is None:  # a cell's lines are not those of the notebook's JSON
        position = {"line": region.line, "endLine": region.end_line}
        if region.line == region.end_line:  # GitHub takes columns only within one line
            position |= {"col": region.column, "endColumn": region.end_column}
    return _command(f"placefix ({finding.rule})", region.path, position, "\n".join(lines))


def problem_annotation(problem: FileProblem) -> str:
    position = {"line": problem.line} if problem.line and problem.cell is None else {}
    message = f"{location(problem.path, problem.cell, problem.line)}: {problem.cause}"
    return _command("placefix", problem.path, position, message)


def _command(title: str, path: Path, position: dict[str, int], message: str) -> str:
    properties = {"title": title, "file": short_path(path).as_posix(), **position}
    head = ",".join(f"{key}={_escape(str(value), ':,')}" for key, value in properties.items())
    # The runner decodes no escape for a colon in the message, so a pair is parted instead.
    return f"::error {head}::{_escape(re.sub(':(?=:)', ': ', message))}"


def _escape(text: str, also: str = "") -> str:
    return printable(re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text))
