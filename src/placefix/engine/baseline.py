"""The findings that a project has accepted for now, and how a later run recognises them.

An entry holds no line or cell number, so that it survives edits elsewhere and a formatter.
"""

from __future__ import annotations

import ast
import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from placefix.model.finding import Finding
from placefix.semantic.imports import statements_in
from placefix.source.file import SourceFile, Span

_LONGEST_CODE = 200
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|#[^\r\n]*""")
_LAYOUT = re.compile(r"[\s\\]+")


class Entry(NamedTuple):
    path: str  # from the baseline's folder, with `/`
    scope: str  # such as `Model.forward`; empty at the top level
    rule: str
    code: str  # what the finding marks
    line: str  # the code of its first line, which tells two findings with equal `code` apart


@dataclass(frozen=True)
class Comparison:
    new: list[Finding]
    unmatched: list[Entry]  # fixed since, or not looked for in this run


class Baseline:
    def __init__(self, folder: Path, entries: Iterable[Entry]) -> None:
        self.folder, self.entries = folder, list(entries)
        self._scopes: dict[SourceFile, _Scopes] = {}

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def entry_for(self, finding: Finding) -> Entry:
        span = finding.at.span
        scope = self._scopes_of(span.file).around(span.line)
        code, line = _normalised(span.text), _normalised(_first_line(span))
        return Entry(self.name_of(span.file.path), scope, finding.rule, code, line)

    def compare(self, findings: Sequence[Finding]) -> Comparison:
        """Pair each entry with at most one finding, the closest pairs first."""
        new = [(self.entry_for(finding), finding) for finding in findings]
        files = {entry.path: finding.at.span.file for entry, finding in new}
        new, left = _pair(new, self.entries, lambda entry: entry)
        new, left = _pair(new, left, lambda entry: entry._replace(line=""))

        def is_renamed(entry: Entry) -> bool:
            file = files.get(entry.path)
            return file is not None and entry.scope not in self._scopes_of(file).names

        renamed = filter(is_renamed, left)
        new, gone = _pair(new, renamed, lambda entry: entry._replace(scope="", line=""))
        unmatched = [entry for entry in left if not is_renamed(entry)] + gone
        return Comparison([finding for _, finding in new], unmatched)

    def _scopes_of(self, file: SourceFile) -> _Scopes:
        if file not in self._scopes:
            self._scopes[file] = _Scopes(file.parse())
        return self._scopes[file]


def _pair(
    findings: Iterable[tuple[Entry, Finding]],
    entries: Iterable[Entry],
    key: Callable[[Entry], Hashable],
) -> tuple[list[tuple[Entry, Finding]], list[Entry]]:
    """Return the findings and the entries that have no partner with an equal key."""
    waiting: defaultdict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        waiting[key(entry)].append(entry)
    alone = []
    for entry, finding in findings:
        if partners := waiting[key(entry)]:
            partners.pop()
        else:
            alone.append((entry, finding))
    return alone, [entry for partners in waiting.values() for entry in partners]


class _Scopes:
    """The dotted name of the innermost function or class around each line."""

    def __init__(self, tree: ast.Module) -> None:
        self._starts = [(0, "")]
        self._add(tree.body, "")
        self.names = {name for _, name in self._starts}

    def around(self, line: int) -> str:
        return self._starts[bisect_right(self._starts, line, key=lambda start: start[0]) - 1][1]

    def _add(self, body: list[ast.stmt], outer: str) -> None:
        for node in statements_in(body, into_definitions=False):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                name = f"{outer}.{node.name}" if outer else node.name
                self._starts.append((node.lineno, name))
                self._add(node.body, name)
                self._starts.append(((node.end_lineno or node.lineno) + 1, outer))


def _first_line(span: Span) -> str:
    starts = span.file.line_starts
    end = starts[span.line] if span.line < len(starts) else None
    return span.file.text[starts[span.line - 1] : end]


def _normalised(code: str) -> str:
    """Drop what formatters change: comments, spacing, the kind of quotes and trailing commas."""
    code = _LAYOUT.sub("", _COMMENT.sub(r"\1", code)).replace('"', "'")
    return re.sub(r",(?=[)\]}])", "", code)[:_LONGEST_CODE]
