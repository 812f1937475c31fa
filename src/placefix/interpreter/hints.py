"""What a type annotation says about a value."""

from __future__ import annotations

import ast
import re
from enum import Enum, auto
from functools import cache

from placefix.interpreter.frames import Frame
from placefix.interpreter.places import Symbol
from placefix.interpreter.values import ARRAY, DTYPE, NUMBER, TEXT, Sequence, Tensor, Unknown, Value


class _Kind(Enum):
    TENSOR = auto()
    TENSORS = auto()
    DEVICE = auto()
    MODULE = auto()
    NUMBERS = auto()
    ARRAY_OR_TENSOR = auto()
    OTHER = auto()


_TENSOR = r"((torch|th|T)\.(nn\.)?)?(\w*Tensor|Parameter)"
_SEQUENCE = r"(typing\.)?(list|List|tuple|Tuple|Sequence|Iterable)"
_KINDS: list[tuple[re.Pattern[str], _Kind | Value]] = [
    (re.compile(pattern), kind)
    for pattern, kind in (
        (r".*([Aa]rray.*Tensor|Tensor.*[Aa]rray).*", _Kind.ARRAY_OR_TENSOR),
        (rf"(?!Sparse|Nested){_TENSOR}(\|{_TENSOR})*", _Kind.TENSOR),
        (rf"{_SEQUENCE}\[{_TENSOR}(,({_TENSOR}|\.\.\.))*\]", _Kind.TENSORS),
        (r"(\w+\|)*(torch\.device|Device)(\|\w+)*", _Kind.DEVICE),
        (r"(torch\.)?(nn\.)?Module", _Kind.MODULE),
        (r"(int|float|bool)(\|(int|float|bool))*", NUMBER),
        (r"(\w+\.)?(ndarray|NDArray)(\[.*\])?", ARRAY),
        (rf"({_SEQUENCE}\[)+(int|float|bool|[,|.\]])+|torch\.Size", _Kind.NUMBERS),
        (r"torch\.dtype", DTYPE),
        (r"str", TEXT),
    )
]
_WRAPPER = re.compile(r"(?:typing\.)?(Optional|Union)\[(.*)\]")


def refine(
    frame: Frame, value: Unknown, annotation: ast.expr, *, has_default: bool = False
) -> Value:
    """Narrow an unknown value. A default may be None, whatever the annotation claims."""
    kind, is_optional = _read(frame.file.code(annotation))
    is_optional |= has_default
    if kind is _Kind.TENSOR and frame.module.uses_torch:
        if is_optional:
            value.tensor_or_none = True
            return value
        return Tensor(value.place, value.rank)
    if kind is _Kind.TENSORS:
        return Sequence(None, Tensor(value.place), is_list=True)
    if kind is _Kind.NUMBERS:
        return Sequence(None, NUMBER, is_list=True)
    if kind is _Kind.DEVICE:
        value.is_device = True
        if not value.place:
            value.place = (Symbol(),)
    value.is_mixed |= kind is _Kind.ARRAY_OR_TENSOR
    value.is_module |= kind is _Kind.MODULE
    if isinstance(kind, Value) and not (kind is TEXT and value.place):  # text may name a device
        return kind
    return value


@cache
def _read(code: str) -> tuple[_Kind | Value, bool]:
    text = re.sub(r"[\s\"']", "", code)
    is_optional = False
    while wrapped := _WRAPPER.fullmatch(text):
        is_optional |= wrapped[1] == "Optional"
        text = wrapped[2].rstrip(",") if "[" in wrapped[2] else wrapped[2].replace(",", "|")
    text, nones = re.subn(r"^None\||\|None\b", "", text)
    kind = next((kind for pattern, kind in _KINDS if pattern.fullmatch(text)), _Kind.OTHER)
    return kind, is_optional or nones > 0
