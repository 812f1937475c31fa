"""Findings and problems for people to read. Code is passed as `Text`, never as Rich markup."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from placefix.model.consequence import Consequence
from placefix.model.finding import Finding, Label, Safety
from placefix.report.words import Region, location, printable
from placefix.source.file import LINE_END
from placefix.source.problem import FileProblem

_FRAME, _FAULT, _CONTEXT = "bold blue", "bold red", "bold cyan"
_FIX_NOTES = {
    Safety.SAFE: "",
    Safety.UNSAFE: " (an unsafe fix)",
    Safety.MANUAL: " (by hand)",
}
_WIDEST_EXCERPT = 160  # a generated line can be megabytes long
_LEAD = 40


class _Mark(NamedTuple):
    label: Label
    region: Region
    symbol: str
    style: str


def full(finding: Finding) -> Text:
    """Show both places of a finding in excerpts, and then its help."""
    marks = [_Mark(finding.at, Region.of(finding.at.span), "^", _FAULT)]
    if finding.related:
        marks.append(_Mark(finding.related, Region.of(finding.related.span), "-", _CONTEXT))
    margin = " " * len(str(max(mark.region.line for mark in marks)))
    together = len({(mark.region.path, mark.region.cell) for mark in marks}) == 1
    groups = [marks] if together else [[mark] for mark in marks]

    lines = [Text.assemble((finding.rule, _FAULT), (f": {_one_line(finding.message)}", "bold"))]
    for arrow, group in zip(("-->", ":::"), groups, strict=False):
        lines.append(Text.assemble((f"{margin}{arrow} ", _FRAME), str(group[0].region)))
        lines += _excerpt(group, margin)
    aside = "" if finding.note or finding.is_observed else _FIX_NOTES[finding.safety]
    advice = {"help": finding.help + aside, "note": finding.note}
    lines += (
        Text.assemble((f"{margin} = ", _FRAME), (f"{kind}: ", "bold"), _one_line(words))
        for kind, words in advice.items()
        if words
    )
    return Text("\n").join([*lines, Text()])


def concise(finding: Finding) -> Text:
    place = str(Region.of(finding.at.span))
    message = _one_line(finding.message)
    return Text.assemble((place, "bold"), ": ", (finding.rule, _FAULT), f": {message}")


def problem_line(problem: FileProblem) -> Text:
    return error_line(f"{location(problem.path, problem.cell, problem.line)}: {problem.cause}")


def warning_line(problem: FileProblem) -> Text:
    where = location(problem.path, problem.cell, problem.line)
    return Text.assemble(("warning", "bold yellow"), f": {where}: {printable(problem.cause)}")


def error_line(message: str) -> Text:
    return Text.assemble(("error", _FAULT), f": {printable(message)}")


def _one_line(words: str) -> str:
    """Messages quote code, which may span lines."""
    return printable(re.sub(r"\s*[\r\n]\s*", " ", words))


def _excerpt(marks: list[_Mark], margin: str) -> Iterator[Text]:
    bar = Text.assemble((f"{margin} |", _FRAME))
    yield bar
    previous: tuple[int, str] | None = None
    for mark in sorted(marks, key=lambda mark: mark.region.line):
        number = mark.region.line
        before, marked, after = _cut(mark)
        code = before + marked + after
        if previous and number > previous[0] + 1:
            yield Text.assemble(("...", _FRAME))
        if previous != (number, code):
            yield Text.assemble((f"{number:>{len(margin)}} | ", _FRAME), code)
        previous = number, code
        underline = f"{mark.symbol * max(cell_len(marked), 1)} {_one_line(mark.label.text)}"
        yield Text.assemble(bar, " " * (1 + cell_len(before)), (underline.rstrip(), mark.style))
    yield bar


def _cut(mark: _Mark) -> tuple[str, str, str]:
    """Return the first line of a mark: what is before it, in it and after it."""
    region = mark.region
    line = _lines(mark.label.span.file.cell_sources()[region.cell])[region.line - 1].rstrip()
    start = region.column - 1
    end = region.end_column - 1 if region.end_line == region.line else len(line)
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(line) > _WIDEST_EXCERPT:
        before = before if len(before) <= _LEAD else "..." + before[-_LEAD:]
        marked, after = _shorten(marked, _WIDEST_EXCERPT - 2 * _LEAD), _shorten(after, _LEAD)
    return _visible(before), _visible(marked), _visible(after)


@lru_cache(maxsize=8)
def _lines(source: str) -> list[str]:
    return LINE_END.split(source)


def _shorten(code: str, width: int) -> str:
    return code if len(code) <= width else code[:width] + "..."


def _visible(code: str) -> str:
    return printable(code).replace("\t", "    ")


def by_consequence(findings: Iterable[Finding]) -> Iterator[Text]:
    """A port's findings under a heading for each consequence, the worst first."""
    groups = defaultdict(list)
    for finding in findings:
        # Those of the placement rules have none: two devices meet, which raises.
        groups[finding.consequence or Consequence.CRASH].append(finding)
    for consequence in Consequence:
        if group := groups[consequence]:
            yield Text(f"{consequence.capitalize()} ({len(group):,})\n", "bold underline")
            yield from map(full, group)
