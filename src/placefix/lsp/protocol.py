"""Where placefix departs from pygls: it keeps its own texts, and answers every request."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage, RPCNotification, RPCRequest
from pygls.workspace import Workspace


class _WithoutTexts(Workspace):
    def update_text_document(
        self,
        text_doc: types.VersionedTextDocumentIdentifier,
        change: types.TextDocumentContentChangeEvent,
    ) -> None:
        """Leave the edit to `Buffer`: pygls would clip its positions to its own idea of lines."""


class Protocol(LanguageServerProtocol):
    @cached_property
    def workspace(self) -> Workspace:
        usual = super().workspace
        return _WithoutTexts(
            usual.root_uri,
            workspace_folders=[*usual.folders.values()],
            position_encoding=usual.position_encoding,
        )

    @property
    def exit_code(self) -> int:
        return 0 if self._shutdown else 1

    def structure_message(self, data: dict[str, Any]) -> Any:
        """Answer a malformed request too: pygls only reports it, and the client waits for ever."""
        try:
            return super().structure_message(data)
        except JsonRpcException as failure:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=failure.to_response_error())
            raise

    def handle_message(self, message: RPCMessage) -> None:
        """Before `initialize` and after `shutdown`, refuse requests and drop notifications."""
        if not isinstance(message, RPCRequest | RPCNotification) or message.method == types.EXIT:
            error = None
        elif self._shutdown:
            error = types.ResponseError(types.ErrorCodes.InvalidRequest, "the server is shut down")
        elif self._workspace is None and message.method != types.INITIALIZE:
            error = types.ResponseError(types.ErrorCodes.ServerNotInitialized, "initialize first")
        elif self._workspace is not None and message.method == types.INITIALIZE:
            error = types.ResponseError(types.ErrorCodes.InvalidRequest, "already initialized")
        else:
            error = None
        if error is None:
            super().handle_message(message)
        elif isinstance(message, RPCRequest):
            self._send_response(message.id, error=error)
