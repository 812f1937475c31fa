"""The handlers of the Language Server Protocol's messages."""

from __future__ import annotations

import asyncio
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from operator import attrgetter
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from placefix.engine.outcome import Outcome
from placefix.lsp import actions
from placefix.lsp.buffers import Buffer
from placefix.lsp.diagnostics import diagnostics
from placefix.lsp.editor import Editor
from placefix.lsp.protocol import Protocol
from placefix.report.words import Region, count

DEBOUNCE_SECONDS = 0.15

_PYTHON_CELLS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithCells([types.NotebookCellLanguage("python")])], save=True
)
_WATCHED = types.DidChangeWatchedFilesRegistrationOptions(
    [types.FileSystemWatcher(pattern) for pattern in ("**/*.py", "**/pyproject.toml")]
)
_ACTIONS = types.CodeActionOptions(
    [actions.QUICK_FIX, actions.FIX_ALL, actions.MIGRATE], resolve_provider=True
)


class Server(LanguageServer):
    protocol: Protocol

    def __init__(self) -> None:
        super().__init__(
            "placefix",
            version("placefix"),
            notebook_document_sync=_PYTHON_CELLS,
            protocol_cls=Protocol,
        )
        self.editor = Editor(warn=lambda message: self.show(message, types.MessageType.Error))
        self.buffers: dict[str, Buffer] = {}
        self._refresh: asyncio.Task[None] | None = None

    def client_has(self, capability: str) -> Any:
        """The value of a dotted capability, or None if the client left out any part of it."""
        try:
            return attrgetter(capability)(self.client_capabilities)
        except AttributeError:
            return None

    def show(self, message: str, kind: types.MessageType) -> None:
        self.window_show_message(types.ShowMessageParams(kind, message))

    def open(self, item: types.TextDocumentItem) -> Buffer:
        self.buffers[item.uri] = Buffer(item.uri, item.text, item.version, item.language_id)
        return self.buffers[item.uri]

    def change(
        self,
        name: types.VersionedTextDocumentIdentifier,
        changes: Sequence[types.TextDocumentContentChangeEvent],
    ) -> Buffer:
        buffer = self.buffers[name.uri]
        for change in changes:
            buffer.apply(change, self.editor.codec)
        buffer.version = name.version
        return buffer

    def close(self, name: types.TextDocumentIdentifier) -> None:
        self.buffers.pop(name.uri, None)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(name.uri, []))

    def put_notebook(self, uri: str) -> None:
        notebook = self.workspace.get_notebook_document(notebook_uri=uri)
        cells: dict[int | None, Buffer] = {
            number: self.buffers[cell.document]
            for number, cell in enumerate(notebook.cells if notebook else (), start=1)
            if cell.kind == types.NotebookCellKind.Code and cell.document in self.buffers
        }
        self.editor.put(uri, cells)

    def refresh(self, delay: float = 0) -> None:
        """Start the analysis over. What it has already worked out is not lost."""
        self.stop_refresh()
        self._refresh = asyncio.create_task(self._publish(delay))

    def stop_refresh(self) -> None:
        if self._refresh:
            self._refresh.cancel()

    async def _publish(self, delay: float) -> None:
        await asyncio.sleep(delay)
        try:
            for uri in self.editor.refresh():
                for message in diagnostics(self.editor, uri) if uri else ():
                    self.text_document_publish_diagnostics(message)
                await asyncio.sleep(0.002)  # long enough for the reading thread to hand over
        except Exception:  # a bug of ours must not cost the user the server
            failure = f"placefix failed on this code:\n{traceback.format_exc()}"
            self.window_log_message(types.LogMessageParams(types.MessageType.Error, failure))


server = Server()


def serve() -> int:
    """Serve until the client leaves, and return the exit code."""
    protocol = sys.stdout.buffer
    with redirect_stdout(sys.stderr):
        server.start_io(stdout=protocol)
    return server.protocol.exit_code


@server.feature(types.INITIALIZED)
def initialized(ls: Server, _: types.InitializedParams) -> None:
    ls.editor.codec = ls.workspace.position_codec
    folders_changed(ls, None)
    if ls.client_has("workspace.did_change_watched_files.dynamic_registration"):
        watch = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, _WATCHED)
        ls.client_register_capability(types.RegistrationParams([watch]))


@server.feature(types.SHUTDOWN)
def shutting_down(ls: Server, _: None) -> None:
    ls.stop_refresh()


@server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def folders_changed(ls: Server, _: object) -> None:
    uris = [folder.uri for folder in ls.workspace.folders.values()]
    ls.editor.set_roots(uris or filter(None, [ls.workspace.root_uri]))
    ls.refresh()


@server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
@server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def disk_changed(ls: Server, _: object) -> None:
    ls.refresh()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    ls.editor.put(params.text_document.uri, {None: ls.open(params.text_document)})
    ls.refresh()


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    buffer = ls.change(params.text_document, params.content_changes)
    ls.editor.put(buffer.uri, {None: buffer})
    ls.refresh(DEBOUNCE_SECONDS)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.close(params.text_document)
    ls.editor.close(params.text_document.uri)
    ls.refresh()


@server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
def notebook_opened(ls: Server, params: types.DidOpenNotebookDocumentParams) -> None:
    for cell in params.cell_text_documents:
        ls.open(cell)
    ls.put_notebook(params.notebook_document.uri)
    ls.refresh()


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def notebook_changed(ls: Server, params: types.DidChangeNotebookDocumentParams) -> None:
    cells = params.change.cells or types.NotebookDocumentCellChanges()
    if structure := cells.structure:
        for name in structure.did_close or ():
            ls.close(name)
        for item in structure.did_open or ():
            ls.open(item)
    for content in cells.text_content or ():
        ls.change(content.document, content.changes)
    ls.put_notebook(params.notebook_document.uri)
    ls.refresh(DEBOUNCE_SECONDS)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def notebook_closed(ls: Server, params: types.DidCloseNotebookDocumentParams) -> None:
    for name in params.cell_text_documents:
        ls.close(name)
    ls.editor.close(params.notebook_document.uri)
    ls.refresh()


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, _ACTIONS)
def code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    editor, only = ls.editor, params.context.only
    uri = editor.owner_of(params.text_document.uri)
    if uri is None:
        return []
    found: list[types.CodeAction] = []
    if actions.is_wanted(actions.QUICK_FIX, only):
        asked = types.Location(params.text_document.uri, params.range)
        found += actions.quick_fixes(editor, uri, asked)
    later = ls.client_has("text_document.code_action.resolve_support.properties") or ()
    # `data` is how a later request names the document.
    can_wait = "edit" in later and ls.client_has("text_document.code_action.data_support")
    for action in actions.whole_file_actions(editor, uri):
        if actions.is_wanted(str(action.kind), only):
            if not can_wait and (left := actions.resolve(editor, action).findings):
                action.title += f" ({len(left)} left to do by hand)"
            found.append(action)
    return [_for_client(ls, action) for action in found]


@server.feature(types.CODE_ACTION_RESOLVE)
def resolve_action(ls: Server, action: types.CodeAction) -> types.CodeAction:
    if action.edit or not isinstance(action.data, str) or action.data not in ls.editor.documents:
        return action
    outcome = actions.resolve(ls.editor, action)
    if action.kind == actions.MIGRATE:
        ls.show(_left_by_hand(outcome), types.MessageType.Info)
    return _for_client(ls, action)


def _left_by_hand(outcome: Outcome) -> str:
    lines = (f"{Region.of(one.at.span)}: {one.message}; {one.help}" for one in outcome.findings)
    ported, left = count(len(outcome.fixed), "place"), len(outcome.findings)
    return "\n".join([f"placefix ports {ported}, and leaves {left} to do by hand.", *lines])


def _for_client(ls: Server, action: types.CodeAction) -> types.CodeAction:
    """Drop the versions of an edit for a client that cannot take them."""
    versioned = ls.client_has("workspace.workspace_edit.document_changes")
    if action.edit and not versioned:
        action.edit = types.WorkspaceEdit(
            {
                one.text_document.uri: [e for e in one.edits if isinstance(e, types.TextEdit)]
                for one in action.edit.document_changes or ()
                if isinstance(one, types.TextDocumentEdit)
            }
        )
    return action
