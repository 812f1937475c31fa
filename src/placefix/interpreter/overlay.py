"""An overlay says what one library does with devices, in place of the library's own code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import ClassKind
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance
from placefix.interpreter.values import Value

# Each is given the qualified name, or the method's name, and may decline by returning None.
FunctionHandler = Callable[[Frame, str, Arguments], Value | None]
MethodHandler = Callable[[Frame, Instance, str, Arguments], Value | None]
Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Overlay:
    """A key lists qualified names or globs, with spaces between them: `torch.nn.**.[A-Z]*`.

    A name goes before any glob, and an earlier glob before a later one.
    """

    functions: Mapping[str, FunctionHandler] = field(default_factory=dict)
    methods: Mapping[str, MethodHandler] = field(default_factory=dict)  # by `Instance.kind`
    bases: Mapping[str, ClassKind] = field(default_factory=dict)
    # For a callee that cannot be seen, which the library's own keywords may give away.
    unknown_call: Callable[[Frame, Arguments], Value | None] | None = None
    host_packages: tuple[str, ...] = ()  # all their functions convert tensors to numpy arrays


def constant(value: Value) -> FunctionHandler:
    """The handler of a function that does nothing with its arguments."""
    return lambda _frame, _name, _arguments: value


def _glob(pattern: str) -> re.Pattern[str]:
    """`*` stays within one part of a name, and `**.` is any number of parts."""
    meanings = {"**.": r"(\w+\.)*", "*": r"\w*", ".": r"\."}
    return re.compile(re.sub(r"\*\*\.|[*.]", lambda found: meanings[found[0]], pattern))


class _Table(Generic[Entry]):
    def __init__(self, tables: Iterable[Mapping[str, Entry]]) -> None:
        rows = [(key, e) for table in tables for keys, e in table.items() for key in keys.split()]
        self._globs = [(_glob(key), entry) for key, entry in rows if "*" in key]
        self._found: dict[str, Entry | None] = dict(rows)

    def find(self, name: str) -> Entry | None:
        if name not in self._found:
            matches = (entry for glob, entry in self._globs if glob.fullmatch(name))
            self._found[name] = next(matches, None)
        return self._found[name]


class Overlays:
    """All the overlays, as one."""

    def __init__(self, *overlays: Overlay) -> None:
        self._functions = _Table(overlay.functions for overlay in overlays)
        self._methods = _Table(overlay.methods for overlay in overlays)
        self._bases = _Table(overlay.bases for overlay in overlays)
        self._unknown_calls = [o.unknown_call for o in overlays if o.unknown_call]
        self.host_packages = frozenset(name for o in overlays for name in o.host_packages)

    def call(self, frame: Frame, name: str, arguments: Arguments) -> Value | None:
        handler = self._functions.find(name)
        return handler(frame, name, arguments) if handler else None

    def call_method(
        self, frame: Frame, receiver: Instance, name: str, arguments: Arguments
    ) -> Value | None:
        handler = self._methods.find(receiver.kind)
        return handler(frame, receiver, name, arguments) if handler else None

    def call_unknown(self, frame: Frame, arguments: Arguments) -> Value | None:
        return next(filter(None, (guess(frame, arguments) for guess in self._unknown_calls)), None)

    def class_kind(self, bases: list[str]) -> ClassKind:
        kinds = list(filter(None, map(self._bases.find, bases)))
        return ClassKind(
            is_model=any(kind.is_model for kind in kinds),
            is_dataset=any(kind.is_dataset for kind in kinds),
            is_autograd_function=any(kind.is_autograd_function for kind in kinds),
            is_optimizer=any(kind.is_optimizer for kind in kinds),
            has_layers=any(kind.has_layers for kind in kinds),
            has_only_layers=any(kind.has_only_layers for kind in kinds),
            takes_lists=any(kind.takes_lists for kind in kinds),
            methods_of=max((kind.methods_of for kind in kinds), default=""),
            manages_buffers=any(kind.manages_buffers for kind in kinds),
            steps=frozenset(step for kind in kinds for step in kind.steps),
        )
