"""Edits that know their order among other insertions at the same offset."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from placefix.model.changes import Edit


class Refusal(Exception):
    """A change cannot be written safely. The message completes "not fixed: ..."."""


class Slot(IntEnum):
    """What comes first at one offset: things end from the inside out, then begin outside in."""

    EXPRESSION_END = 0
    BETWEEN = 1
    STATEMENT_END = 2
    STATEMENT_START = 3
    EXPRESSION_START = 4


@dataclass(frozen=True)
class Piece:
    start: int
    end: int
    text: str
    slot: Slot = Slot.BETWEEN
    depth: float = 0  # in the tree, of the node that the text belongs to


def difference(offset: int, old: str, new: str) -> list[Piece]:
    """The smallest piece that turns `old`, which starts at `offset`, into `new`."""
    if old == new:
        return []
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    # An editor cannot address the middle of a line end.
    if old[:head].endswith("\r") and old[head:].startswith("\n"):
        head -= 1
    if tail and old[: len(old) - tail + 1].endswith("\r\n"):
        tail -= 1
    return [Piece(offset + head, offset + len(old) - tail, new[head : len(new) - tail])]


def assemble(pieces: Iterable[Piece]) -> list[Edit]:
    """Put pieces in order and join those that touch, so that the edits apply in any order."""
    edits: list[Edit] = []
    for *_, piece in sorted((_order(piece, n), piece) for n, piece in enumerate(pieces)):
        if edits and piece.start < edits[-1].end:
            raise Refusal("two of its edits overlap")
        if edits and piece.start == edits[-1].end:
            edits[-1] = Edit(edits[-1].start, piece.end, edits[-1].text + piece.text)
        elif piece.text or piece.start < piece.end:
            edits.append(Edit(piece.start, piece.end, piece.text))
    return edits


def _shared(left: str, right: str) -> int:
    """The length of the common prefix. Bisecting is quick even on a notebook's whole JSON."""
    sizes = range(1, min(len(left), len(right)) + 1)
    return bisect_left(sizes, True, key=lambda size: not left.startswith(right[:size]))


def _order(piece: Piece, number: int) -> tuple[float, ...]:
    ending = piece.slot in (Slot.EXPRESSION_END, Slot.STATEMENT_END)
    if piece.slot is Slot.EXPRESSION_START:  # a later wrap goes around an earlier one
        number = -number
    return piece.start, piece.end, piece.slot, -piece.depth if ending else piece.depth, number
