"""Finds a traceback's frames in the project, which may be on another machine and have changed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from placefix.explain.tracebacks import Frame
from placefix.source.file import LINE_END, SourceFile

_CELL = re.compile(r"In ?\[|<ipython-|ipython-input-|ipykernel_|<stdin>|<python-input|\.ipynb$|^$")
_INSTALLED = ("site-packages", "dist-packages")
_STANDARD_LIBRARY = re.compile(r"python\d[\d.]*t?|Lib|<frozen .*")


@dataclass(frozen=True)
class Spot:
    """A frame, and its line in the project's text."""

    frame: Frame
    file: SourceFile
    line: int


def installed_path(frame: Frame) -> tuple[str, ...]:
    """The path of a library's file from its package on; empty for any other file."""
    parts = frame.parts
    starts = [index + 1 for index, part in enumerate(parts) if part in _INSTALLED]
    if not starts and "torch" in parts[:-1]:  # a build from source, or a shortened path
        starts = [parts.index("torch")]
    return parts[starts[-1] :] if starts else ()


def is_platform(frame: Frame) -> bool:
    """Whether the frame only passes a call on: torch, the standard library, a tensor subclass."""
    if frame.function == "__torch_function__":
        return True
    if installed := installed_path(frame):
        return installed[0] in ("torch", "torch_xla")
    return any(map(_STANDARD_LIBRARY.fullmatch, frame.parts))


def candidates(frame: Frame, files: Sequence[SourceFile]) -> Sequence[SourceFile]:
    """The files that share the longest ending with the frame's path; for a cell, any file."""
    if _CELL.search(frame.path):
        return files
    # The project itself may be installed on the other machine, but then its whole path agrees.
    shortest = len(installed_path(frame)) or 1
    shared = {file: _shared_ending(frame.parts, file.path.parts) for file in files}
    longest = max(shared.values(), default=0)
    return [file for file in files if shared[file] == longest >= shortest]


def find(frame: Frame, files: Sequence[SourceFile]) -> Spot | None:
    """The one line that the frame can mean. Its code counts for more than its number."""
    possible = candidates(frame, files)
    if frame.code is None:
        is_sure = len(possible) == 1 and not _CELL.search(frame.path)
        fits = is_sure and frame.line is not None and 0 < frame.line <= len(possible[0].line_starts)
        return Spot(frame, possible[0], frame.line) if fits and frame.line else None
    wanted = _squeezed(frame.code)
    spots = [
        Spot(frame, file, number)
        for file in possible
        for number, code in enumerate(_lines(file), 1)
        if code == wanted
    ]
    for is_better in (_has_same_number, _is_in_same_function):
        spots = list(filter(is_better, spots)) or spots
    return spots[0] if len(spots) == 1 else None


def _shared_ending(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    agree = [left.casefold() == right.casefold() for left, right in pairs]
    return [*agree, False].index(False)


def _squeezed(code: str) -> str:
    """Forums and terminals change spacing and quotes, and a comment may have been cut off."""
    return "".join(code.partition("#")[0].split()).replace('"', "'")


@lru_cache(maxsize=256)
def _lines(file: SourceFile) -> list[str]:
    return [_squeezed(line) for line in LINE_END.split(file.text)]


def _has_same_number(spot: Spot) -> bool:
    return spot.file.cell_position(spot.file.line_starts[spot.line - 1]).line == spot.frame.line


def _is_in_same_function(spot: Spot) -> bool:
    above = spot.file.text[: spot.file.line_starts[spot.line - 1]]
    return re.findall(r"\bdef +(\w+)", above)[-1:] == [spot.frame.function]
