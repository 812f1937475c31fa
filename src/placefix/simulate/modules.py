"""Every live `nn.Module`, and the user's calls that built it."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from .patching import around
from .stack import Author, Stack, frames


class Modules:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.built: Any = WeakIdKeyDictionary()  # a Trail for each module, the oldest first
        self.on_build: Callable[[FrameType], None] | None = None
        for constructor in ("__init__", "__setstate__"):
            around(Module, constructor)(self._note)

    def _note(self, original: Any, module: Module, *args: Any, **kwargs: Any) -> None:
        original(module, *args, **kwargs)
        for frame in frames():
            if self.stack.author(frame) is Author.PLATFORM:
                continue
            code = frame.f_code
            if code.co_name not in ("__init__", "__post_init__") or not code.co_argcount:
                break
            if frame.f_locals.get(code.co_varnames[0]) is not module:
                break
        self.built[module] = self.stack.trail(start=frame)
        if self.on_build:
            self.on_build(frame)
