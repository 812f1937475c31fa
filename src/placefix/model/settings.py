"""What a user can choose."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """The `[tool.placefix]` table. `exclude` holds gitignore patterns relative to `root`."""

    select: tuple[str, ...] | None = None  # None: every rule
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    unsafe_fixes: bool = False
    root: Path | None = None


DEFAULTS = Settings()
