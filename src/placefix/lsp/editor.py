"""What the server knows of the editor: its folders, its open documents and their findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from placefix.engine.findings import files_of, paths_of
from placefix.engine.garbage import collector_paused
from placefix.engine.settings import SettingsError, load_settings
from placefix.lsp.buffers import Buffer, Document, position
from placefix.lsp.folder import Folder
from placefix.model.finding import Finding, Label
from placefix.model.settings import DEFAULTS, Settings
from placefix.source.discover import exclusions, real_path
from placefix.source.file import SourceFile, Span, split_lines

QUICK_LIMIT = 100_000  # characters of context above which a first answer comes without it

# In one refresh, documents with the same context and settings need the rules run only once.
Shared = dict[tuple[frozenset[Path], Settings], list[Finding]]


@dataclass
class Editor:
    warn: Callable[[str], None]
    codec: PositionCodec = field(default_factory=PositionCodec)
    roots: list[Path] = field(default_factory=list)
    documents: dict[str, Document] = field(default_factory=dict)  # by the file's or notebook's URI
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    _outdated: set[str] = field(default_factory=set)  # in their folders
    _checked: set[str] = field(default_factory=set)  # since their last edit
    _answered: set[str] = field(default_factory=set)  # likewise, with diagnostics sent
    _folders: dict[Path, Folder] = field(default_factory=dict)
    _warned: set[str] = field(default_factory=set)

    def put(self, uri: str, cells: dict[int | None, Buffer]) -> None:
        """Note a document that was opened or changed. Nothing is analysed yet."""
        self.documents.pop(uri, None)  # the last edited comes last
        self.documents[uri] = Document(self.path_of(uri), cells)
        self._outdated.add(uri)
        self._checked.discard(uri)
        self._answered.discard(uri)

    def close(self, uri: str) -> None:
        self._outdated.discard(uri)
        self.findings.pop(uri, None)
        self._checked.discard(uri)
        self._answered.discard(uri)
        if document := self.documents.pop(uri, None):
            self._folders.pop(document.path, None)
            if folder := self._folders.get(self._root_of(document.path)):
                folder.close(document.path)
            # The same file may still be open through a link.
            self._outdated |= {u for u, one in self.documents.items() if one.path == document.path}

    def set_roots(self, uris: Iterable[str]) -> None:
        self.roots = [real_path(Path(path)) for uri in uris if (path := to_fs_path(uri))]
        self._folders.clear()

    def path_of(self, uri: str) -> Path:
        if uri.startswith("file:") and (path := to_fs_path(uri)) and "\0" not in path:
            return real_path(Path(path))
        # An untitled buffer imports as if it were saved at the top of the workspace.
        return (self.roots[0] if self.roots else Path.home()) / f"<{quote(uri, safe='')[-200:]}>"

    def owner_of(self, uri: str) -> str | None:
        """The URI of the document that a file or a cell belongs to."""
        for owner, document in self.documents.items():
            if any(buffer.uri == uri for buffer in document.cells.values()):
                return owner
        return None

    def settings(self, path: Path) -> Settings:
        try:
            return load_settings(path)
        except SettingsError as error:
            if str(error) not in self._warned:
                self._warned.add(str(error))
                self.warn(f"{error} (placefix goes on with its defaults)")
            return DEFAULTS

    def folder(self, path: Path) -> Folder:
        root = self._root_of(path)
        if root not in self._folders:
            folder = self._folders[root] = Folder(
                None if root == path else root, self.settings(root)
            )
            for document in self.documents.values():
                if self._root_of(document.path) == root:
                    folder.lay_over(document.source())
        return self._folders[root]

    def refresh(self) -> Iterator[str | None]:
        """Renew all findings in small steps. Each yields the URI that it renewed, if any."""
        self._take_edits()
        latest_first = list(reversed(self.documents))
        for uri in latest_first:
            if uri not in self._answered and self._needs_first_answer(uri):
                self._analyse(uri, self._partners(uri))
                self._answered.add(uri)
                yield uri
        self.follow_disk()
        shared: Shared = {}
        for uri in latest_first:
            path = self.documents[uri].path
            folder = self.folder(path)
            context = folder.context(path)
            if not any(paths == set(context) for paths, _ in shared):
                for batch in _batches(folder, context):
                    with collector_paused():
                        folder.analysis.placement(batch)
                    yield None
            self._analyse(uri, context, shared)
            yield uri

    def current_findings(self, uri: str) -> list[Finding]:
        """Findings whose fixes fit the texts as they are now, without waiting for `refresh`."""
        self._take_edits()
        found = self.findings.get(uri) if uri in self._checked else None
        if found:
            self.follow_disk()
        path = self.documents[uri].path
        folder = self.folder(path)
        files = folder.analysis.files
        seen = {file for finding in found or () for file in files_of(finding)}
        if found is None or any(files.get(file.path, file).text != file.text for file in seen):
            quick = self._needs_first_answer(uri)
            self._analyse(uri, self._partners(uri) if quick else folder.context(path))
        return self.findings[uri]

    def follow_disk(self) -> None:
        for root, folder in list(self._folders.items()):
            if self.settings(root).exclude != folder.settings.exclude:
                del self._folders[root]
            else:
                folder.follow_disk()

    def buffer(self, file: SourceFile, cell: int | None) -> Buffer:
        for document in reversed(self.documents.values()):
            if document.path == file.path and cell in document.cells:
                return document.cells[cell]
        return Buffer(file.path.as_uri(), file.text)

    def location(self, span: Span) -> types.Location:
        start, end = span.file.cell_position(span.start), span.file.cell_position(span.end)
        end = end if end.cell == start.cell else start
        buffer = self.buffer(span.file, start.cell)
        lines = split_lines(buffer.bom + span.file.cell_sources()[start.cell])
        ends = (
            position(lines, line, column + len(buffer.bom) * (line == 1), self.codec)
            for _, line, column in (start, end)
        )
        return types.Location(buffer.uri, types.Range(*ends))

    def _root_of(self, path: Path) -> Path:
        """The outermost workspace folder that holds a path, or else the path itself."""
        return min((root for root in self.roots if path.is_relative_to(root)), default=path)

    def _take_edits(self) -> None:
        while self._outdated:
            document = self.documents[self._outdated.pop()]
            self.folder(document.path).lay_over(document.source())

    def _needs_first_answer(self, uri: str) -> bool:
        folder = self.folder(self.documents[uri].path)
        return folder.size(folder.analysis.files) > QUICK_LIMIT

    def _partners(self, uri: str) -> set[Path]:
        """A file, and the others that had a part in its last findings."""
        return {self.documents[uri].path}.union(*map(paths_of, self.findings.get(uri, ())))

    def _analyse(self, uri: str, paths: Iterable[Path], shared: Shared | None = None) -> None:
        path = self.documents[uri].path
        settings = self.settings(path)
        self.findings[uri] = []
        self._checked.add(uri)
        if not self.is_excluded(path, settings):
            shared, question = {} if shared is None else shared, (frozenset(paths), settings)
            if question not in shared:
                with collector_paused():
                    shared[question] = self.folder(path).findings(*question)
            self.findings[uri] = [one for one in shared[question] if shown_label(one, path)]

    @staticmethod
    def is_excluded(path: Path, settings: Settings) -> bool:
        return bool(settings.exclude and exclusions(settings.exclude, settings.root).verdict(path))


def shown_label(finding: Finding, path: Path) -> Label | None:
    """Where a finding shows in a file: at the fault, or else where the fault takes effect."""
    labels = filter(None, (finding.at, finding.related))
    return next((label for label in labels if label.span.file.path == path), None)


def _batches(folder: Folder, paths: Iterable[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    for path in paths:
        batch.append(path)
        if folder.size(batch) > QUICK_LIMIT:
            yield batch
            batch = []
