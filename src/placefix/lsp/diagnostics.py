"""Findings as diagnostics."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from placefix.lsp.editor import Editor, shown_label
from placefix.model.finding import Finding, Label

SOURCE = "placefix"


def diagnostics(editor: Editor, uri: str) -> Iterator[types.PublishDiagnosticsParams]:
    """The diagnostics of a file, or of each cell of a notebook."""
    document = editor.documents[uri]
    found: dict[int | None, list[types.Diagnostic]] = {number: [] for number in document.cells}
    for finding in editor.findings[uri]:
        if label := shown_label(finding, document.path):
            number = label.span.file.cell_position(label.span.start).cell
            found[number].append(diagnostic(editor, finding, label))

    project = editor.folder(document.path).project
    for problem in (*project.problems, *project.files[document.path].skipped):
        if problem.path == document.path and problem.cell in found:
            start = types.Position((problem.line or 1) - 1, 0)
            message, quiet = f"not checked: {problem.cause}", types.DiagnosticSeverity.Hint
            found[problem.cell].append(
                types.Diagnostic(types.Range(start, start), message, quiet, source=SOURCE)
            )
    for number, cell in document.cells.items():
        yield types.PublishDiagnosticsParams(cell.uri, found[number], cell.version)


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
