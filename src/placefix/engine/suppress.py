"""`# placefix: ignore` and `# placefix: ignore-file`, each with an optional `[rule, ...]`."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from placefix.source.file import LINE_END, SourceFile, Span

_DIRECTIVE = re.compile(
    r"#\s*placefix\s*:\s*ignore(?P<file>-file)?(?![\w-])(?:\s*\[(?P<rules>[^\]]*)\])?"
)


@dataclass(frozen=True)
class _Directive:
    line: int
    is_for_file: bool
    rules: frozenset[str] | None  # None: every rule


_directives: WeakKeyDictionary[SourceFile, list[_Directive]] = WeakKeyDictionary()


def is_silenced(span: Span, rule: str) -> bool:
    """Whether the file, or the first or last line of a finding, is ignored."""
    return _ignores(span.file, _ends(span), rule)


def is_protected(file: SourceFile, span: Span | None, rule: str) -> bool:
    """Whether the file or any line of `span` is ignored, so that no fix may edit it."""
    first, last = _ends(span) if span else (0, 0)
    return _ignores(file, range(first, last + 1), rule)


def rules_named(file: SourceFile) -> Iterator[tuple[int, str]]:
    """The line and the name of each rule that an ignore comment lists."""
    for directive in _directives_of(file):
        yield from ((directive.line, name) for name in sorted(directive.rules or ()))


def silenced(span: Span, rule: str) -> SourceFile | None:
    """The file with a comment that ignores the finding at `span`, if its lines can take one."""
    file = span.file
    for line in _ends(span):
        start = file.line_starts[line - 1]
        line_end = LINE_END.search(file.text, start)
        end = line_end.start() if line_end else len(file.text)
        if file.text.endswith("\\", start, end):
            continue
        present = _DIRECTIVE.search(file.text, start, end)
        additions = [(end, f"  # placefix: ignore[{rule}]")]
        if present and present["rules"] and not present["file"]:
            additions.insert(0, (present.end("rules"), f", {rule}"))
        for offset, text in additions:
            result = file.with_text(file.text[:offset] + text + file.text[offset:])
            if _ignores(result, (line, line), rule):  # it is not, inside a string
                return result
    return None


def _ends(span: Span) -> tuple[int, int]:
    return span.line, span.file.position(span.end)[0]


def _ignores(file: SourceFile, lines: range | tuple[int, int], rule: str) -> bool:
    return any(
        (directive.is_for_file or directive.line in lines)
        and (directive.rules is None or rule in directive.rules)
        for directive in _directives_of(file)
    )


def _directives_of(file: SourceFile) -> list[_Directive]:
    if file not in _directives:
        _directives[file] = list(_read(file.text)) if _DIRECTIVE.search(file.text) else []
    return _directives[file]


def _read(text: str) -> Iterable[_Directive]:
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.type != tokenize.COMMENT:
                continue
            for match in _DIRECTIVE.finditer(token.string):
                names = match["rules"]
                rules = None if names is None else frozenset(names.replace(",", " ").split())
                yield _Directive(token.start[0], bool(match["file"]), rules)
