"""What the protocol demands around `initialize` and `shutdown`, on the bare wire."""

import json
import re
import subprocess

from support.cli import COMMAND


def framed(method, params=None, **more):
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def session(*messages):
    """The error code of each response, or None; and the process."""
    done = subprocess.run([*COMMAND, "lsp"], input=b"".join(messages), capture_output=True)
    replies = map(json.loads, re.split(rb"Content-Length.*?\r\n\r\n", done.stdout, flags=re.S)[1:])
    return {one["id"]: one.get("error", {}).get("code") for one in replies if "id" in one}, done


def test_every_request_is_answered_and_an_edit_logs_nothing(tmp_path):
    name = {"uri": (tmp_path / "a.py").as_uri()}
    start = {end: {"line": 0, "character": 0} for end in ("start", "end")}
    actions = {"textDocument": name, "range": start, "context": {"diagnostics": []}}
    opened = {"textDocument": {**name, "languageId": "python", "version": 1, "text": "x = 1"}}
    typed = {
        "textDocument": {**name, "version": 2},
        "contentChanges": [{"range": start, "text": "y"}],
    }
    codes, done = session(
        framed("textDocument/didOpen", opened),
        framed("textDocument/codeAction", actions, id="early"),
        framed("initialize", {"capabilities": {}}, id="start"),
        framed("initialized", {}),
        framed("workspace/didChangeConfiguration", {"settings": {}}),
        framed("textDocument/didOpen", opened),
        framed("textDocument/didChange", typed),
        framed("shutdown", id="end"),
        framed("textDocument/codeAction", actions, id="late"),
        framed("exit"),
    )
    assert codes == {"early": -32002, "start": None, "end": None, "late": -32600}
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_client_that_breaks_the_protocol_gets_its_errors():
    codes, done = session(
        framed("initialize", {"capabilities": {}}, id="start"),
        framed("initialize", {"capabilities": {}}, id="again"),
        framed("textDocument/codeAction", {}, id="malformed"),
        framed("textDocument/unheardOf", {}, id="unknown"),
        framed("exit"),
    )
    assert codes == {"start": None, "again": -32600, "malformed": -32602, "unknown": -32601}
    assert done.returncode == 1  # no `shutdown` came first
