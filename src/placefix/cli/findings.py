"""Prints findings and problems in the format that was asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from placefix.cli.options import Format
from placefix.cli.terminal import Stream, err, out
from placefix.engine.settings import known_rules, misspelt_ignores
from placefix.model.finding import Finding
from placefix.report import github, text
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem


def show_findings(
    findings: Sequence[Finding],
    problems: Sequence[FileProblem] = (),
    output_format: Format = Format.FULL,
    stream: Stream = out,
) -> None:
    """Problems always go to standard error, and also into the formats that have room for them."""
    match output_format:
        case Format.FULL:
            stream.print(*map(text.full, findings))
        case Format.CONCISE:
            stream.print(*map(text.concise, findings))
        case Format.GITHUB:
            stream.print(*map(github.finding_annotation, findings))
            stream.print(*map(github.problem_annotation, problems))
        case Format.JSON:
            from placefix.report.json import json_report

            stream.print(json_report(findings))
        case Format.SARIF:
            from placefix.report.sarif import sarif_report

            stream.print(sarif_report(findings, problems, known_rules()))
    err.print(*map(text.problem_line, problems))


def show_warnings(files: Iterable[SourceFile]) -> None:
    err.print(*map(text.warning_line, misspelt_ignores(files)))


def exit_code(problems: Sequence[FileProblem], *, work_remains: bool) -> int:
    return 2 if problems else int(work_remains)
