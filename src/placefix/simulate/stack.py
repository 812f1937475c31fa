"""Tell the user's code from libraries on the call stack, cheaply enough to ask at every step."""

from __future__ import annotations

import dis
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import lru_cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from .protocol import Position

INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
MAX_USER_FRAMES = 8


class Author(Enum):
    USER = "user"
    LIBRARY = "library"
    PLATFORM = "platform"  # torch, the standard library and the simulator


class Site(NamedTuple):
    """One instruction. Its line is worked out only if it ends up in a report."""

    code: CodeType
    offset: int

    @classmethod
    def of(cls, frame: FrameType) -> Site:
        return cls(frame.f_code, frame.f_lasti)

    def next_instruction(self) -> str | None:
        return _instruction_after(self.code, self.offset)

    def position(self) -> Position:
        return _position(self.code.co_filename, self.code, self.offset)


@lru_cache(maxsize=1024)
def _position(filename: str, code: CodeType, offset: int) -> Position:
    """`filename` is part of the key, since equal code objects can come from two files."""
    path = str(Path(filename).absolute())
    if sys.version_info >= (3, 11):  # noqa: UP036 (the user's Python may be older than ours)
        line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
        return Position(path, line or code.co_firstlineno, end_line, column, end_column)
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return Position(path, next(lines, None) or code.co_firstlineno)


@lru_cache(maxsize=1024)
def _instruction_after(code: CodeType, offset: int) -> str | None:
    return next((one.opname for one in dis.get_instructions(code) if one.offset > offset), None)


class Trail(NamedTuple):
    """The user's calls that led somewhere, innermost first, and the library they went into."""

    user: tuple[Site, ...]
    library: Site | None

    def calls(self) -> tuple[Position, ...]:
        return tuple(map(Site.position, self.user))

    def innermost(self) -> Position | None:
        return self.user[0].position() if self.user else None


def frames(start: FrameType | None = None) -> Iterator[FrameType]:
    frame: FrameType | None = start or sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


class Stack:
    def __init__(self, projects: Iterable[Path], platform: Iterable[Path]) -> None:
        self.projects = [folder.resolve() for folder in projects]
        self.platform = [folder.resolve() for folder in (Path(__file__).parent, *platform)]
        self.standard_library = Path(sysconfig.get_path("stdlib")).resolve()
        self.authors: dict[str, Author] = {}

    def author(self, frame: FrameType) -> Author:
        filename = frame.f_code.co_filename
        author = self.authors.get(filename)
        if author is None:
            author = self.authors[filename] = self._author_of_file(filename)
        return author

    def _author_of_file(self, filename: str) -> Author:
        path = Path(filename).resolve()
        if filename.startswith("<") or any(map(path.is_relative_to, self.platform)):
            return Author.PLATFORM
        if not INSTALL_FOLDERS.isdisjoint(path.parts):
            return Author.LIBRARY
        if path.is_relative_to(self.standard_library):
            return Author.PLATFORM
        return Author.USER if any(map(path.is_relative_to, self.projects)) else Author.LIBRARY

    def is_result_discarded(self) -> bool:
        """Whether the user's code made the running call itself, as a statement of its own."""
        caller = next(
            frame for frame in frames() if frame.f_globals.get("__package__") != __package__
        )
        return (
            self.author(caller) is Author.USER and Site.of(caller).next_instruction() == "POP_TOP"
        )

    def user_line(self) -> Position | None:
        """The innermost expression of the user's that is running."""
        return self.trail(depth=1).innermost()

    def trail(self, depth: int = MAX_USER_FRAMES, start: FrameType | None = None) -> Trail:
        user: list[Site] = []
        library = None
        frame: FrameType | None = start or sys._getframe(1)
        while frame is not None and len(user) < depth:
            author = self.author(frame)
            if author is Author.USER:
                user.append(Site.of(frame))
                if frame.f_code.co_name == "<module>":  # who imported it does not matter
                    break
            elif author is Author.LIBRARY and library is None and not user:
                library = Site.of(frame)
            frame = frame.f_back
        return Trail(tuple(user), library)
