"""An outcome as JSON. Reading one builds nothing but the records that are listed here."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from placefix.engine.outcome import FileChange, Outcome
from placefix.model.blind_spot import BlindSpot, Obstacle
from placefix.model.changes import Change
from placefix.model.finding import Finding, Fix, Label, Safety
from placefix.semantic.modules import nodes_on
from placefix.semantic.search import reachable
from placefix.source.file import Located, SourceFile, Span, Splice
from placefix.source.problem import FileProblem


class _Position(NamedTuple):
    """Stands for a node."""

    kind: str
    line: int
    column: int
    end_line: int | None
    end_column: int | None


_CHANGES = reachable([Change], lambda kind: kind.__subclasses__())
_RECORDS = (Outcome, FileChange, Finding, Fix, Label, Span, BlindSpot, *_CHANGES)
_VALUES = (Safety, Obstacle, Splice, FileProblem, _Position)
_BUILDERS: dict[str, Callable[..., object]] = {
    **{kind.__name__: kind for kind in (*_RECORDS, *_VALUES)},
    "Path": Path,
    "tuple": lambda *items: items,
    "frozenset": lambda *items: frozenset(items),
}


def dumps(outcome: Outcome) -> str:
    # The changes of an applied fix are in the new text, and finding their nodes takes a parse.
    fixed = tuple(replace(one, fix=Fix((), one.safety)) for one in outcome.fixed)
    return json.dumps(_Writer().plain(replace(outcome, fixed=fixed)))


def loads(text: str, original: Callable[[Path], SourceFile]) -> Outcome:
    """`original` gives each file as it was before any fix."""
    outcome: Outcome = json.loads(text, object_hook=_Reader(original).build)
    return outcome


@dataclass
class _Writer:
    """Writes `{"Kind": [argument, ...]}` for all but text, numbers and None."""

    numbers: dict[SourceFile, int] = field(default_factory=dict)

    def plain(self, value: object) -> object:
        if value is None or type(value) in (str, int, bool):
            return value
        kind, arguments = self._parts(value)
        return {kind: [self.plain(argument) for argument in arguments]}

    def _parts(self, value: Any) -> tuple[str, tuple[object, ...]]:
        kind = type(value).__name__
        match value:
            case SourceFile() if value in self.numbers:
                return "same file", (self.numbers[value],)
            case SourceFile(path, text, history=history):
                self.numbers[value] = len(self.numbers)
                return "file", (path, text, history) if history else (path,)
            case Path():
                return "Path", (str(value),)
            case Safety() | Obstacle():
                return kind, (value.value,)
            case FileProblem():
                return kind, (value.path, value.cause, value.line, value.cell)
            case _ if isinstance(value, Located):
                return _Position.__name__, _position(value)
            case _ if is_dataclass(value):
                return kind, tuple(getattr(value, one.name) for one in fields(value))
        return kind, tuple(value)


class _Reader:
    def __init__(self, original: Callable[[Path], SourceFile]) -> None:
        self._original = original
        self._files: list[SourceFile] = []
        self._tree = cache(SourceFile.parse)

    def build(self, record: dict[str, list[Any]]) -> object:
        [(kind, arguments)] = record.items()
        match kind, arguments:
            case "same file", [number]:
                return self._files[number]
            case "file", [path]:
                self._files.append(self._original(path))
            case "file", [path, text, history]:
                self._files.append(replace(self._original(path), text=text, history=history))
            case _:
                found = (
                    self._node(arguments[0], one) if isinstance(one, _Position) else one
                    for one in arguments
                )
                return _BUILDERS[kind](*found)
        return self._files[-1]

    def _node(self, file: SourceFile, position: _Position) -> ast.AST:
        nodes = nodes_on(self._tree(file), position.line)
        return {_position(node): node for node in nodes if isinstance(node, Located)}[position]


def _position(node: Located) -> _Position:
    kind = type(node).__name__
    return _Position(kind, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
