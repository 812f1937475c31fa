"""Findings as diagnostics."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from placefix.engine.settings import misspelt_ignores
from placefix.lsp.editor import Editor, shown_label
from placefix.model.finding import Finding, Label
from placefix.source.problem import FileProblem

SOURCE = "placefix"


def diagnostics(editor: Editor, uri: str) -> Iterator[types.PublishDiagnosticsParams]:
    """The diagnostics of a file, or of each cell of a notebook."""
    document = editor.documents[uri]
    found: dict[int | None, list[types.Diagnostic]] = {number: [] for number in document.cells}
    for finding in editor.findings[uri]:
        if label := shown_label(finding, document.path):
            number = label.span.file.cell_position(label.span.start).cell
            found[number].append(diagnostic(editor, finding, label))

    project = editor.folder(document.path).analysis
    file = project.files[document.path]
    for problem in (*project.problems, *file.skipped):
        if problem.path == document.path and problem.cell in found:
            message = f"not checked: {problem.cause}"
            found[problem.cell].append(_at_line(problem, message, types.DiagnosticSeverity.Hint))
    is_excluded = editor.is_excluded(document.path, editor.settings(document.path))
    for problem in misspelt_ignores([] if is_excluded else [file]):
        warning = _at_line(problem, problem.cause, types.DiagnosticSeverity.Warning)
        found[problem.cell].append(warning)
    for number, cell in document.cells.items():
        yield types.PublishDiagnosticsParams(cell.uri, found[number], cell.version)


def _at_line(
    problem: FileProblem, message: str, severity: types.DiagnosticSeverity
) -> types.Diagnostic:
    start = types.Position((problem.line or 1) - 1, 0)
    return types.Diagnostic(types.Range(start, start), message, severity, source=SOURCE)


def diagnostic(editor: Editor, finding: Finding, label: Label) -> types.Diagnostic:
    others = (other for other in (finding.at, finding.related) if other and other is not label)
    return types.Diagnostic(
        range=editor.location(label.span).range,
        message="\n".join(filter(None, [finding.message, f"help: {finding.help}", finding.note])),
        severity=types.DiagnosticSeverity.Warning,
        code=finding.rule,
        source=SOURCE,
        related_information=[
            types.DiagnosticRelatedInformation(editor.location(other.span), other.text)
            for other in others
        ],
    )
