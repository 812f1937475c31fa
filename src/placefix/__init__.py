"""Find and repair device placement bugs in PyTorch code.

The names below are the whole public API. They load on first use, so that the command starts fast.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from placefix.api import (
        Finding,
        Location,
        Problem,
        Result,
        SettingsError,
        check_paths,
        check_source,
        fix_paths,
        fix_source,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from placefix import api

        return getattr(api, name)


__all__ = [
    "Finding",
    "Location",
    "Problem",
    "Result",
    "SettingsError",
    "check_paths",
    "check_source",
    "fix_paths",
    "fix_source",
]
