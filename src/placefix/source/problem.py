"""The one error that bad input raises."""

from __future__ import annotations

from pathlib import Path


class FileProblem(Exception):
    """A file cannot be read, analysed or written. The other files are still handled."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.path, self.cause, self.line = path, cause, line
