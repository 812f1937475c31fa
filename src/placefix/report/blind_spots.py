"""Says what was not seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from placefix.model.blind_spot import BlindSpot, Obstacle
from placefix.report.words import Region, count

_NOUNS = {
    Obstacle.MODEL: ("model", "models"),
    Obstacle.LIMIT: ("call past a limit", "calls past a limit"),
    Obstacle.STRING: ("string of code", "strings of code"),
    Obstacle.TEST: ("test file", "test files"),
}


def unseen_lines(spots: Sequence[BlindSpot], *, is_listed: bool) -> list[str]:
    """One line of summary, after one for each place if they are to be listed."""
    if not spots:
        return []
    counts = Counter(spot.obstacle for spot in spots)
    what = ", ".join(count(counts[one], *_NOUNS[one]) for one in Obstacle if counts[one])
    listed = [f"{Region.of(spot.span)}: {spot.obstacle.value}" for spot in spots if is_listed]
    hint = "" if is_listed else " (--show-unseen)"
    return [*listed, f"Not followed: {what}{hint}. `placefix verify` checks a real run."]
