"""Where changes act, worked out without rendering them, and which fixes can share a round."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from placefix.model import changes as kinds
from placefix.model.changes import Change
from placefix.model.finding import Finding
from placefix.semantic.nodes import parse_expression
from placefix.source.file import Span

_REMOVALS = (
    kinds.Replace,
    kinds.DeleteStatement,
    kinds.KeepBranch,
    kinds.RemoveClause,
    kinds.RemoveArgument,
    kinds.RemoveParameter,
    kinds.RemoveDecorator,
    kinds.RemoveEntry,
)


def subject(change: Change) -> Span | None:
    """The existing code that a change edits. A mere insertion has none."""
    file = change.file
    match change:
        case kinds.InsertStatement() | kinds.AddImport() | kinds.AddDefinition():
            return None
        case kinds.AddParameter(function=function):
            ends = [
                file.span(node).end
                for node in ast.walk(function.args)
                if isinstance(node, ast.arg | ast.expr)
            ]
            start = file.span(function).start
            return Span(file, start, max(ends, default=start))
        case kinds.RemoveParameter() | kinds.RemoveDecorator() | kinds.RemoveEntry():
            return file.span(change.nodes[-1])
    return file.span(change.nodes[0])


def removed(change: Change) -> list[Span]:
    """The code that is gone, or has moved, after a change."""
    file = change.file
    match change:
        case kinds.ReplaceAround():
            outer, inner = file.span(change.outer), file.span(change.inner)
            return [Span(file, outer.start, inner.start), Span(file, inner.end, outer.end)]
    return [file.span(change.nodes[-1])] if isinstance(change, _REMOVALS) else []


def identity(change: Change) -> tuple[object, ...]:
    """Equal for changes that ask for the same, even through different parses of the file."""
    nodes = change.nodes
    values = (value for value in vars(change).values() if isinstance(value, str | None))
    spans = (
        (type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
        for node in nodes
    )
    return type(change), change.file.path, *values, *spans


def changes_of(finding: Finding) -> tuple[Change, ...]:
    return finding.fix.changes if finding.fix else ()


def distinct(changes: Iterable[Change]) -> list[Change]:
    return list({identity(change): change for change in changes}.values())


def compatible(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield each fix that overlaps none yielded before. The others wait for the next round."""
    claims: defaultdict[Path, _Claims] = defaultdict(_Claims)
    taken: set[tuple[object, ...]] = set()
    moved: set[tuple[Span, str]] = set()  # one move of a variable may settle all its uses
    for finding in findings:
        new = [change for change in changes_of(finding) if identity(change) not in taken]
        moves = {(finding.at.span, name) for change in new for name in _moved_by(change)}
        clashes = (claims[change.file.path].clash_with(change) for change in new)
        if moved.isdisjoint(moves) and not any(clashes):
            moved |= moves
            for change in new:
                claims[change.file.path].add(change)
                taken.add(identity(change))
            yield finding


def _moved_by(change: Change) -> list[str]:
    """The `x` of a new `x = x.to(device)`."""
    code = change.code if isinstance(change, kinds.InsertStatement) else ""
    match parse_expression(code.partition(" = ")[2]):
        case ast.Call(ast.Attribute(moved, "to" | "cuda")):
            return [ast.unparse(moved)]
    return []


class _Claims:
    """What the fixes of a round do to one file."""

    def __init__(self) -> None:
        self.subjects: set[tuple[int, int]] = set()
        self.needed: list[Span] = []
        self.removed: list[Span] = []

    def add(self, change: Change) -> None:
        if span := subject(change):
            self.subjects.add((span.start, span.end))
        self.needed += map(change.file.span, change.nodes)
        self.removed += removed(change)

    def clash_with(self, change: Change) -> bool:
        span = subject(change)
        return (
            (span is not None and (span.start, span.end) in self.subjects)
            or _any_inside([*map(change.file.span, change.nodes)], self.removed)
            or _any_inside(self.needed, removed(change))
        )


def _any_inside(spans: Sequence[Span], regions: Sequence[Span]) -> bool:
    return any(
        region.start <= span.start and span.end <= region.end
        for region in regions
        for span in spans
    )
