"""The one error that bad input raises."""

from __future__ import annotations

from pathlib import Path
from typing import Self


class FileProblem(Exception):
    """A file cannot be read, analysed or written. The other files are still handled."""

    def __init__(
        self, path: Path, cause: str, line: int | None = None, cell: int | None = None
    ) -> None:
        super().__init__(cause)
        self.path, self.cause, self.line, self.cell = path, cause, line, cell

    @classmethod
    def unreadable(cls, path: Path, error: OSError) -> Self:
        return cls(path, f"cannot be read: {(error.strerror or str(error)).lower()}")
