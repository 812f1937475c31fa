"""Code actions: quick fixes, ignoring a line, fixing a whole file, and migrating it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from lsprotocol import types

from placefix.engine import run
from placefix.engine.apply import edited
from placefix.engine.footprint import changes_of
from placefix.engine.garbage import collector_paused
from placefix.engine.outcome import FileChange, Outcome
from placefix.engine.preview import previews
from placefix.engine.session import Session
from placefix.engine.settings import chosen
from placefix.engine.suppress import silenced
from placefix.lsp.buffers import text_edits
from placefix.lsp.diagnostics import diagnostic
from placefix.lsp.editor import Editor, shown_label
from placefix.migrate.targets import all_targets
from placefix.model.changes import Edit
from placefix.model.finding import Finding, Label, Safety
from placefix.rules import all_rules
from placefix.source.file import SourceFile
from placefix.source.read import read_if_possible

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.placefix"
MIGRATE = "refactor.rewrite.placefix.xla"  # not a `source` action, which editors run on save


def quick_fixes(editor: Editor, uri: str, asked: types.Location) -> Iterator[types.CodeAction]:
    path = editor.documents[uri].path
    labels = {
        finding: label
        for finding in editor.current_findings(uri)
        if (label := shown_label(finding, path)) and _overlap(editor.location(label.span), asked)
    }
    for (finding, label), preview in zip(labels.items(), previews([*labels]), strict=True):
        yield from _actions_for(editor, finding, label, preview.edits)


def whole_file_actions(editor: Editor, uri: str) -> Iterator[types.CodeAction]:
    """Actions without their edits, which take a while: `resolve` adds them."""
    document = editor.documents[uri]
    if editor.is_excluded(document.path, editor.settings(document.path)):
        return
    safe = (finding for finding in editor.current_findings(uri) if finding.safety is Safety.SAFE)
    if any({change.file.path for change in changes_of(one)} == {document.path} for one in safe):
        yield types.CodeAction("Apply all safe placefix fixes in this file", FIX_ALL, data=uri)
    if any("torch" in cell.text for cell in document.cells.values()):
        yield types.CodeAction("Migrate this file to XLA", MIGRATE, data=uri)


def resolve(editor: Editor, action: types.CodeAction) -> Outcome:
    """Give a whole-file action its edit."""
    uri = str(action.data)
    editor.current_findings(uri)
    editor.follow_disk()
    outcome = _fix_all(editor, uri) if action.kind == FIX_ALL else _migrate(editor, uri)
    action.edit = workspace_edit(editor, outcome.changes)
    return outcome


def is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    """Kinds form a hierarchy, with the empty kind at its root."""
    return not only or any(not one or f"{kind}.".startswith(f"{one}.") for one in only)


def workspace_edit(editor: Editor, changes: Iterable[FileChange]) -> types.WorkspaceEdit:
    documents = []
    for change in changes:
        old = change.before.cell_sources()
        for cell, new in change.after.cell_sources().items():
            buffer = editor.buffer(change.before, cell)
            if edits := text_edits(buffer.bom + old[cell], buffer.bom + new, editor.codec):
                name = types.OptionalVersionedTextDocumentIdentifier(buffer.uri, buffer.version)
                documents.append(types.TextDocumentEdit(name, edits))
    return types.WorkspaceEdit(document_changes=documents)


def _actions_for(
    editor: Editor, finding: Finding, label: Label, edits: Mapping[SourceFile, list[Edit]]
) -> Iterator[types.CodeAction]:
    shown = [diagnostic(editor, finding, label)]
    if edits:
        changes = (FileChange(file, edited(file, edits[file])) for file in edits)
        is_safe = finding.safety is Safety.SAFE
        title = (
            finding.help[:1].upper() + finding.help[1:] if is_safe else f"Unsafe: {finding.help}"
        )
        edit = workspace_edit(editor, changes)
        yield types.CodeAction(title, QUICK_FIX, shown, is_preferred=is_safe, edit=edit)
    file = finding.at.span.file
    editable = file.path in editor.folder(label.span.file.path).analysis.files
    if editable and (after := silenced(finding.at.span, finding.rule)):
        where = "this line" if label is finding.at else f"its line in {file.path.name}"
        edit = workspace_edit(editor, [FileChange(file, after)])
        yield types.CodeAction(f"Ignore {finding.rule} on {where}", QUICK_FIX, shown, edit=edit)


def _fix_all(editor: Editor, uri: str) -> Outcome:
    path = editor.documents[uri].path
    folder = editor.folder(path)
    session = Session(folder.analysis, [path], unsafe_fixes=False, context=folder.context(path))
    try:
        with collector_paused():
            return session.run([chosen(all_rules().values(), editor.settings(path))])
    finally:
        session.undo()


def _migrate(editor: Editor, uri: str) -> Outcome:
    path = editor.documents[uri].path
    files = editor.folder(path).analysis.files
    return run.migrate(
        [files[path]],
        all_targets()["xla"],
        editor.settings(path).overridden(None, (), unsafe_fixes=False),
        read=lambda other: files.get(other) or read_if_possible(other),
    )


def _overlap(left: types.Location, right: types.Location) -> bool:
    """Whether two places share a line: many editors ask from wherever the cursor is on it."""
    ranges = left.range, right.range
    first, last = max(one.start.line for one in ranges), min(one.end.line for one in ranges)
    return left.uri == right.uri and first <= last
