"""The server as an editor meets it: a process that speaks the protocol on stdio."""

import asyncio
import re
import sys

import pytest
import pytest_lsp
from lsprotocol import types as t
from pytest_lsp import ClientServerConfig, LanguageClient

pytestmark = pytest.mark.asyncio(loop_scope="module")

BROKEN = "import torch\n\ndef shift(x: torch.Tensor):\n    return x + torch.ones(3)\n"
FIXED = BROKEN.replace("(3)", "(3, device=x.device)")
HELPER = "import torch\n\ndef table(n):\n    return torch.arange(n)\n"
CALLER = (
    "import torch\nfrom helper import table\n\n"
    "def shift(x: torch.Tensor):\n    return x + table(3)\n"
)
CAPABLE = t.ClientCapabilities(
    workspace=t.WorkspaceClientCapabilities(
        workspace_edit=t.WorkspaceEditClientCapabilities(document_changes=True)
    ),
    text_document=t.TextDocumentClientCapabilities(
        code_action=t.CodeActionClientCapabilities(
            data_support=True, resolve_support=t.ClientCodeActionResolveOptions(["edit"])
        )
    ),
)
SERVER = ClientServerConfig(server_command=[sys.executable, "-m", "placefix", "lsp"])


@pytest_lsp.fixture(config=SERVER, scope="module", loop_scope="module")
async def client(lsp_client: LanguageClient):
    await lsp_client.initialize_session(t.InitializeParams(CAPABLE))
    yield
    await lsp_client.shutdown_session()


@pytest_lsp.fixture(config=SERVER, scope="module", loop_scope="module")
async def plain_client(lsp_client: LanguageClient):
    general = t.GeneralClientCapabilities(position_encodings=["utf-8"])
    await lsp_client.initialize_session(t.InitializeParams(t.ClientCapabilities(general=general)))
    yield
    await lsp_client.shutdown_session()


class Window:
    """Plays the editor, in a workspace folder of its own."""

    def __init__(self, client, root):
        self.client, self.root, self.texts, self.version = client, root, {}, 1
        folder = t.WorkspaceFolder(root.as_uri(), root.name)
        event = t.WorkspaceFoldersChangeEvent(added=[folder], removed=[])
        client.workspace_did_change_workspace_folders(t.DidChangeWorkspaceFoldersParams(event))

    def item(self, uri, text):
        self.texts[uri] = text
        return t.TextDocumentItem(uri, "python", self.version, text)

    def open(self, name, text):
        uri = name if ":" in name else (self.root / name).as_uri()
        self.client.text_document_did_open(t.DidOpenTextDocumentParams(self.item(uri, text)))
        return uri

    def type(self, uri, text, at=None):
        self.version += 1
        if at:
            change = t.TextDocumentContentChangePartial(at, text)
            self.texts[uri] = edited(self.texts[uri], [t.TextEdit(at, text)])
        else:
            change, self.texts[uri] = t.TextDocumentContentChangeWholeDocument(text), text
        name = t.VersionedTextDocumentIdentifier(self.version, uri)
        self.client.text_document_did_change(t.DidChangeTextDocumentParams(name, [change]))

    def save(self, uri):
        name = t.TextDocumentIdentifier(uri)
        self.client.text_document_did_save(t.DidSaveTextDocumentParams(name))

    async def shows(self, uri, count):
        """Wait until the server publishes this many diagnostics."""
        self.client.diagnostics.pop(uri, None)
        async with asyncio.timeout(60):
            while uri not in self.client.diagnostics or len(self.client.diagnostics[uri]) != count:
                assert not self.client.log_messages
                await asyncio.sleep(0.01)
        return self.client.diagnostics[uri]

    async def actions(self, uri, only=None):
        context = t.CodeActionContext([], only and [only])
        params = t.CodeActionParams(t.TextDocumentIdentifier(uri), span(0, 0, 99, 0), context)
        return await self.client.text_document_code_action_async(params)

    async def result_of(self, action):
        """The new text of each document that an action edits."""
        action = action if action.edit else await self.client.code_action_resolve_async(action)
        return {
            change.text_document.uri: edited(self.texts[change.text_document.uri], change.edits)
            for change in action.edit.document_changes
        }


@pytest.fixture
def window(client, tmp_path):
    return Window(client, tmp_path)


def span(*numbers):
    return t.Range(t.Position(*numbers[:2]), t.Position(*numbers[2:]))


def edited(text, edits, encoding="utf-16-le"):
    lines = re.split(r"(?<=\n)", text)

    def offset(at):
        head = lines[at.line].encode(encoding)[: at.character * len("a".encode(encoding))]
        return len("".join(lines[: at.line]) + head.decode(encoding))

    for edit in reversed(edits):
        text = text[: offset(edit.range.start)] + edit.new_text + text[offset(edit.range.end) :]
    return text


async def test_a_finding_follows_the_unsaved_buffer(window):
    (window.root / "a.py").write_text(FIXED)
    uri = window.open("a.py", BROKEN)
    [found] = await window.shows(uri, 1)
    assert (found.range, found.source) == (span(3, 15, 3, 28), "placefix")
    assert found.related_information[0].location.uri == uri
    fix, ignore = await window.actions(uri, "quickfix")
    assert await window.result_of(fix) == {uri: FIXED}
    silenced = (await window.result_of(ignore))[uri]
    assert silenced.endswith(f"(3)  # placefix: ignore[{found.code}]\n")
    window.type(uri, silenced)
    await window.shows(uri, 0)


async def test_positions_with_emoji_crlf_and_form_feeds(window):
    text = "# \u2028\r\n\f\r\n" + FIXED.replace("\n", "\r\n").replace("return", "'🔥'; return")
    uri = window.open("a.py", text)
    await window.shows(uri, 0)
    window.type(uri, "", at=span(5, 33, 5, 50))
    [found] = await window.shows(uri, 1)
    assert found.range == span(5, 21, 5, 34)
    fix, _ = await window.actions(uri, "quickfix")
    assert await window.result_of(fix) == {uri: text}


async def test_a_threaded_parameter_is_one_versioned_edit(window):
    helper = window.root / "helper.py"
    helper.write_text(HELPER)
    window.texts[helper.as_uri()] = HELPER
    uri = window.open("caller.py", CALLER)
    [found] = await window.shows(uri, 1)
    assert found.related_information[0].location.uri == helper.as_uri()
    fix, _ = await window.actions(uri, "quickfix")
    versions = {
        one.text_document.uri: one.text_document.version for one in fix.edit.document_changes
    }
    assert not await window.actions(uri, "source.fixAll")
    assert versions == {uri: 1, helper.as_uri(): None}
    assert await window.result_of(fix) == {
        uri: CALLER.replace("(3)", "(3, device=x.device)"),
        helper.as_uri(): HELPER.replace("(n):", "(n, device=None):").replace(
            "(n)", "(n, device=device)"
        ),
    }


async def test_other_files_stay_fresh(window):
    caller = window.root / "caller.py"
    (window.root / "helper.py").write_text(HELPER)
    uri = window.open("helper.py", HELPER)
    await window.shows(uri, 0)
    caller.write_text(CALLER)
    window.save(uri)
    await window.shows(uri, 1)

    other = window.open("caller.py", CALLER.replace("x + ", ""))
    await window.shows(uri, 0)
    name = t.TextDocumentIdentifier(other)
    window.client.text_document_did_close(t.DidCloseTextDocumentParams(name))
    await window.shows(uri, 1)

    caller.unlink()
    deleted = t.FileEvent(other, t.FileChangeType.Deleted)
    window.client.workspace_did_change_watched_files(t.DidChangeWatchedFilesParams([deleted]))
    await window.shows(uri, 0)


async def test_an_action_never_fits_an_older_text(window):
    uri = window.open("a.py", BROKEN)
    await window.shows(uri, 1)
    window.type(uri, "# more\n" + BROKEN)
    fix, _ = await window.actions(uri, "quickfix")
    assert fix.edit.document_changes[0].text_document.version == 2
    assert await window.result_of(fix) == {uri: "# more\n" + FIXED}


LAYER_LIST = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [torch.nn.Linear(3, 3) for _ in range(2)]

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

Net().cuda()(shift(torch.ones(3).cuda()))
"""


async def test_fix_all_leaves_unsafe_fixes_to_be_chosen_singly(window):
    (window.root / "pyproject.toml").write_text("[tool.placefix]\nunsafe-fixes = true\n")
    uri = window.open("a.py", BROKEN + LAYER_LIST)
    await window.shows(uri, 2)
    [fix_all] = await window.actions(uri, "source.fixAll")
    assert await window.result_of(fix_all) == {uri: FIXED + LAYER_LIST}
    [unsafe] = [one for one in await window.actions(uri) if one.title.startswith("Unsafe: ")]
    assert "ModuleList" in (await window.result_of(unsafe))[uri]
    window.save(uri)
    await window.shows(uri, 2)  # working out an edit has not applied it


async def test_migrate_an_untitled_buffer(window):
    uri = window.open("untitled:Untitled-1", 'import torch\n\nx = torch.ones(3).to("cuda")\n')
    [action] = await window.actions(uri, "refactor")
    assert action.title == "Migrate this file to XLA"
    ported = (await window.result_of(action))[uri]
    assert "import torch_xla" in ported and "cuda" not in ported


async def test_half_typed_code_and_bad_settings_are_survived(window):
    (window.root / "pyproject.toml").write_text("[tool.placefix]\nselct = []\n")
    uri = window.open("a.py", BROKEN[:-2])
    [hint] = await window.shows(uri, 1)
    assert hint.severity == t.DiagnosticSeverity.Hint
    assert not await window.actions(uri, "quickfix")
    assert "did you mean 'select'" in window.client.messages[-1].message
    window.type(uri, BROKEN)
    [found] = await window.shows(uri, 1)
    assert found.severity == t.DiagnosticSeverity.Warning
    (window.root / "pyproject.toml").write_text('[tool.placefix]\nexclude = ["a.py"]\n')
    window.save(uri)
    await window.shows(uri, 0)


async def test_notebook_cells_are_one_program(window):
    uri = (window.root / "n.ipynb").as_uri()
    sources = ["!pip install torch\nimport torch", "%%time\n" + BROKEN.partition("\n\n")[2]]
    items = [window.item(f"cell:{uri}#{n}", source) for n, source in enumerate(sources)]
    cells = [t.NotebookCell(t.NotebookCellKind.Code, item.uri) for item in items]
    notebook = t.NotebookDocument(uri, "jupyter-notebook", 1, cells)
    window.client.notebook_document_did_open(t.DidOpenNotebookDocumentParams(notebook, items))
    last = items[1].uri
    [found] = await window.shows(last, 1)
    assert found.range == span(2, 15, 2, 28)
    fix, _ = await window.actions(last, "quickfix")
    assert await window.result_of(fix) == {last: sources[1].replace("(3)", "(3, device=x.device)")}

    def change(**parts):
        event = t.NotebookDocumentChangeEvent(cells=t.NotebookDocumentCellChanges(**parts))
        name = t.VersionedNotebookDocumentIdentifier(2, uri)
        window.client.notebook_document_did_change(t.DidChangeNotebookDocumentParams(name, event))

    typed = t.TextDocumentContentChangePartial(span(1, 0, 1, 0), "# new\n")
    name = t.VersionedTextDocumentIdentifier(2, last)
    change(text_content=[t.NotebookDocumentCellContentChanges(name, [typed])])
    assert (await window.shows(last, 1))[0].range.start.line == 3
    closed = [t.TextDocumentIdentifier(items[0].uri)]
    change(
        structure=t.NotebookDocumentCellChangeStructure(
            t.NotebookCellArrayChange(0, 1), did_close=closed
        )
    )
    await window.shows(last, 0)


async def test_a_client_without_resolve_or_versions_gets_whole_edits(plain_client, tmp_path):
    window, text = Window(plain_client, tmp_path), BROKEN.replace("return", "'🔥'; return")
    uri = window.open("a.py", text)
    [action] = await window.actions(uri, "source")
    fixed = edited(text, action.edit.changes[uri], "utf-8")
    assert fixed == text.replace("(3)", "(3, device=x.device)")

    uri = window.open("b.py", "import torch\ngraph = torch.cuda.CUDAGraph()\n")
    [port] = await window.actions(uri, "refactor")
    assert port.title == "Migrate this file to XLA (1 left to do by hand)"


async def test_a_caller_sees_a_half_typed_module_once_it_parses(window):
    helper, uri = window.open("helper.py", HELPER), window.open("caller.py", CALLER)
    await window.shows(uri, 1)
    window.type(helper, HELPER[:-2])
    await window.shows(uri, 0)
    window.type(helper, HELPER)
    await window.shows(uri, 1)


async def test_names_that_come_and_go_through_star_imports(window):
    (window.root / "helper.py").write_text("")
    helper = window.open("helper.py", "import torch\n")
    middle = window.open("middle.py", "from helper import *\n")
    uri = window.open("caller.py", CALLER.replace("helper import table", "middle import *"))
    await window.shows(uri, 0)
    window.type(helper, HELPER)
    await window.shows(uri, 1)
    window.type(middle, "")
    await window.shows(uri, 0)


async def test_a_file_in_a_folder_that_was_empty_is_found(window):
    (window.root / "new").mkdir()
    uri = window.open("helper.py", HELPER)
    await window.shows(uri, 0)
    (window.root / "new" / "caller.py").write_text(CALLER)
    window.save(uri)
    await window.shows(uri, 1)


async def test_a_file_that_was_unreadable_comes_back(window):
    caller = window.root / "caller.py"
    caller.write_text(CALLER)
    uri = window.open("helper.py", HELPER)
    await window.shows(uri, 1)
    for content, count in ((b"# \xe9\n", 0), (CALLER.encode(), 1)):
        caller.write_bytes(content)
        window.save(uri)
        await window.shows(uri, count)


async def test_closing_a_link_keeps_the_buffer_of_its_target(window):
    (window.root / "a.py").write_text(FIXED)
    (window.root / "link.py").symlink_to("a.py")
    link, uri = window.open("link.py", BROKEN), window.open("a.py", BROKEN)
    await window.shows(uri, 1)
    name = t.TextDocumentIdentifier(link)
    window.client.text_document_did_close(t.DidCloseTextDocumentParams(name))
    await window.shows(uri, 1)


async def test_a_byte_order_mark_counts_in_positions_and_is_kept(window):
    text = "\ufeffimport torch; torch.ones(1).cuda() + torch.ones(3)\n"
    uri = window.open("marked.py", text)
    (found,) = await window.shows(uri, 1)
    assert found.range.start.character == text.index("torch.ones(3)")
    window.type(uri, "\ufeff" + BROKEN)
    await window.shows(uri, 1)
    fix, *_ = await window.actions(uri, "quickfix")
    assert await window.result_of(fix) == {uri: "\ufeff" + FIXED}
    window.type(uri, text)
    _, ignore = await window.actions(uri, "quickfix")
    assert (await window.result_of(ignore))[uri].startswith(text.rstrip() + "  # placefix: ignore")


async def test_a_misspelt_rule_in_an_ignore_comment(window):
    uri = window.open("typo.py", "\nx = 1  # placefix: ignore[model-not-move]\n")
    (warning,) = await window.shows(uri, 1)
    assert warning.range.start.line == 1
    assert "did you mean 'model-not-moved'?" in warning.message
