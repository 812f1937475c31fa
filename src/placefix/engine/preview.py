"""Renders each fix on its own, for reports and editors that offer fixes one by one.

Compiling a file once for each of its fixes would take quadratic time. So the fixes whose edits do
not touch are verified together, and a batch that fails is bisected.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from placefix.engine.apply import edited, verified
from placefix.engine.findings import withhold
from placefix.engine.footprint import changes_of, distinct
from placefix.model.changes import Change, Edit
from placefix.model.finding import Finding
from placefix.rewrite.piece import Refusal
from placefix.source.file import SourceFile

Edits = Mapping[int, list[Edit]]  # in one file, by the index of their finding


class Preview(NamedTuple):
    finding: Finding  # without its fix, and with the reason, if the fix cannot be made
    edits: dict[SourceFile, list[Edit]]


def previews(findings: Sequence[Finding]) -> list[Preview]:
    wanted: defaultdict[SourceFile, dict[int, list[Change]]] = defaultdict(dict)
    for index, finding in enumerate(findings):
        for change in changes_of(finding):
            wanted[change.file].setdefault(index, []).append(change)
    results = [Preview(finding, {}) for finding in findings]
    reasons: dict[int, str] = {}
    for file, fixes in wanted.items():
        edits, refused = _render(file, fixes)
        reasons |= refused | _refusals(file, edits)
        for index in edits:
            results[index].edits[file] = edits[index]
    for index, reason in reasons.items():
        results[index] = Preview(withhold(findings[index], reason), {})
    return results


def _render(file: SourceFile, fixes: Mapping[int, list[Change]]) -> tuple[Edits, dict[int, str]]:
    from placefix.rewrite.document import Document
    from placefix.rewrite.render import render_in  # loading libcst takes longer than most checks

    document = Document(file, file.parse())
    edits, reasons = {}, {}
    for index, changes in fixes.items():
        try:
            edits[index] = render_in(document, distinct(changes))
        except Refusal as refusal:
            reasons[index] = str(refusal)
    return edits, reasons


def _refusals(file: SourceFile, edits: Edits) -> dict[int, str]:
    """Why each fix that would break the file is refused."""
    batches = _batches(edits)
    failed = [batch for batch in batches if _reason(file, edits, batch)]
    if failed and (reason := _reason(file, edits, [])):  # the file is broken without any fix
        return {index: reason for batch in failed for index in batch}
    return dict(pair for batch in failed for pair in _bisect(file, edits, batch))


def _bisect(file: SourceFile, edits: Edits, batch: Sequence[int]) -> Iterator[tuple[int, str]]:
    if reason := _reason(file, edits, batch):
        if len(batch) == 1:
            yield batch[0], reason
        else:
            yield from _bisect(file, edits, batch[: len(batch) // 2])
            yield from _bisect(file, edits, batch[len(batch) // 2 :])


def _reason(file: SourceFile, edits: Edits, batch: Iterable[int]) -> str | None:
    together = sorted({edit for index in batch for edit in edits[index]}, key=_start)
    try:
        verified(edited(file, together))
    except Refusal as refusal:
        return str(refusal)
    return None


def _batches(edits: Edits) -> list[list[int]]:
    """Put each fix in the first batch in which its edits touch no different edit."""
    batches: list[tuple[list[int], list[Edit]]] = []
    for index, own in edits.items():
        fitting = (batch for batch in batches if all(_fits(edit, batch[1]) for edit in own))
        if (batch := next(fitting, None)) is None:
            batches.append(batch := ([], []))
        batch[0].append(index)
        for edit in own:
            insort(batch[1], edit, key=_start)
    return [indexes for indexes, _ in batches]


def _fits(edit: Edit, taken: Sequence[Edit]) -> bool:
    at = bisect_left(taken, edit.start, key=_start)
    neighbours = taken[max(at - 1, 0) : at + 1]
    return all(one == edit or one.end < edit.start or edit.end < one.start for one in neighbours)


def _start(edit: Edit) -> int:
    return edit.start
