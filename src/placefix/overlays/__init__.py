"""What libraries do with devices. Each module here defines one `OVERLAY`, and is found by that."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from placefix.interpreter.overlay import Overlays


@cache
def all_overlays() -> Overlays:
    modules = (found.name for found in pkgutil.iter_modules(__path__))
    return Overlays(*(importlib.import_module(f"{__name__}.{name}").OVERLAY for name in modules))
