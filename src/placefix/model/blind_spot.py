"""Code that the analysis could not see into, where "no findings" means little."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from placefix.source.file import Span


class Obstacle(Enum):
    MODEL = "this model could not be followed"
    LIMIT = "this call is past the limit on depth or steps"
    STRING = "this runs code from a string, which is not read"
    TEST = "taken for a test, so its calls into other files are not followed"


@dataclass(frozen=True)
class BlindSpot:
    span: Span
    obstacle: Obstacle


def one_for_each_line(spots: Iterable[BlindSpot]) -> list[BlindSpot]:
    ordered = sorted(spots, key=lambda s: (s.span.file.path, s.span.start, s.obstacle.value))
    return list({(one.span.file.path, one.span.line): one for one in ordered}.values())
