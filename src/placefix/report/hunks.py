"""The hunks of a unified diff.

`difflib.unified_diff` lines up blank lines as readily as code. After a class was added, it can show
the next function as removed and written again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

# Lines. Searching all of a long, repetitive file for every match takes quadratic time.
_LONG, _NEAR = 2000, 400


class _CodeFirst(SequenceMatcher[str]):
    """Lines up blank and common lines only where there is no other code to line up."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(lambda line: not line.strip(), old, new)
        self._old, self._new = old, new

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        ahi, bhi = len(self._old) if ahi is None else ahi, len(self._new) if bhi is None else bhi
        a_near, b_near = min(ahi, alo + _NEAR), min(bhi, blo + _NEAR)
        if min(ahi - alo, bhi - blo) > _LONG:
            near = super().find_longest_match(alo, a_near, blo, b_near)
            if near.size:
                return near
        if (match := super().find_longest_match(alo, ahi, blo, bhi)).size:
            return match
        sides = self._old[alo:a_near], self._new[blo:b_near]
        a, b, size = SequenceMatcher(None, *sides, autojunk=False).find_longest_match()
        return Match(alo + a, blo + b, size)


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """Yield headers, which have no line end, and the given lines, each after its sign."""
    for group in _CodeFirst(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@"
        for tag, first, last, new_first, new_last in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[first:last])
            if tag != "equal":
                yield from ("+" + line for line in new[new_first:new_last])


def _range(start: int, end: int) -> str:
    count = end - start
    return str(end) if count == 1 else f"{start + 1 if count else start},{count}"
