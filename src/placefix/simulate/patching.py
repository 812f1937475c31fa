"""Replace a function with one that can call the original."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function replaces `owner.name`, and gets the original as first argument."""

    def patch(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original, updated=())
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, patched)

    return patch


def replace(owner: Any, **replacements: Any) -> None:
    for name, replacement in replacements.items():
        setattr(owner, name, replacement)


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    """Call `patch` with a module as soon as it is loaded, without being the one to load it."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _PatchingFinder(name, patch))


class _PatchingFinder:
    def __init__(self, name: str, patch: Callable[[Any], None]) -> None:
        self.name, self.patch = name, patch
        self.is_searching = self.is_done = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or self.is_searching or self.is_done:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            around(spec.loader, "exec_module")(self._execute)
        return spec

    def _execute(self, original: Any, module: ModuleType) -> None:
        original(module)
        if module.__name__ == self.name and not self.is_done:
            self.is_done = True
            self.patch(sys.modules[self.name])
