"""What a user can choose."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """The `[tool.placefix]` table. `exclude` holds gitignore patterns relative to `root`."""

    select: tuple[str, ...] | None = None  # None: every rule
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    unsafe_fixes: bool = False
    root: Path | None = None

    def overridden(
        self, select: tuple[str, ...] | None, ignore: tuple[str, ...], unsafe_fixes: bool | None
    ) -> Settings:
        """Lay one run's choices over stored ones. A rule selected now is no longer ignored."""
        return replace(
            self,
            select=self.select if select is None else select,
            ignore=(*(name for name in self.ignore if name not in (select or ())), *ignore),
            unsafe_fixes=self.unsafe_fixes if unsafe_fixes is None else unsafe_fixes,
        )


DEFAULTS = Settings()
