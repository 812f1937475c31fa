"""What a type annotation says about a value."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import IntEnum, auto

from placefix.interpreter.definitions import Class
from placefix.interpreter.frames import Frame
from placefix.interpreter.places import Symbol
from placefix.interpreter.proofs import has_a_device, presume
from placefix.interpreter.python.names import library_name, peek
from placefix.interpreter.values import (
    ARRAY,
    DTYPE,
    NONE,
    NUMBER,
    Certainty,
    Choice,
    External,
    Other,
    Sequence,
    Tensor,
    Unknown,
    Value,
    has_shape,
)
from placefix.semantic.nodes import parse_expression
from placefix.torchapi.creation import LEGACY_CONSTRUCTORS, LEGACY_CUDA_CONSTRUCTORS
from placefix.torchapi.names import names


class _Type(IntEnum):  # which hashes far faster than an Enum
    TENSOR = auto()
    TENSORS = auto()
    ARRAY = auto()
    DEVICE = auto()
    DTYPE = auto()
    MODULE = auto()
    NUMBER = auto()
    NUMBERS = auto()
    TEXT = auto()
    NONE = auto()
    OTHER = auto()


_TYPES = {
    **dict.fromkeys(LEGACY_CONSTRUCTORS | LEGACY_CUDA_CONSTRUCTORS, _Type.TENSOR),
    **dict.fromkeys(names("nn.Parameter nn.parameter.Parameter", "torch."), _Type.TENSOR),
    **dict.fromkeys(names("ndarray typing.NDArray typing.ArrayLike", "numpy."), _Type.ARRAY),
    **dict.fromkeys(names("device types.Device", "torch."), _Type.DEVICE),
    **dict.fromkeys(names("int float bool", "builtins."), _Type.NUMBER),
    "torch.dtype": _Type.DTYPE,
    "torch.nn.Module": _Type.MODULE,
    "torch.Size": _Type.NUMBERS,
    "builtins.str": _Type.TEXT,
}
_PLAIN: dict[_Type, Value] = {_Type.NUMBER: NUMBER, _Type.ARRAY: ARRAY, _Type.DTYPE: DTYPE}
_SEQUENCES = names("list tuple List Tuple Sequence Iterable")


def refine(frame: Frame, value: Unknown, annotation: ast.expr, *, may_be_none: bool) -> Value:
    """Narrow an unknown value. A default may be None, whatever the annotation claims."""
    types = set(_types(frame, annotation))
    may_be_none |= _Type.NONE in types
    value.may_be_array |= {_Type.TENSOR, _Type.ARRAY} <= types
    if _Type.DEVICE in types:
        value.is_device, value.place = True, value.place or (Symbol(),)
    match [*types - {_Type.NONE}]:
        case [_Type.TENSOR] if may_be_none:
            presume(value, frame.branch)
            value.certainty = Certainty.UNLESS_NONE
        case [_Type.TENSOR]:
            is_presumed = not has_shape(value) and not has_a_device(value, frame.branch)
            return Tensor(value.place, value.rank, is_presumed=is_presumed)
        case [_Type.TENSORS]:
            return Sequence(None, Tensor(value.place, is_presumed=True), is_list=True)
        case [_Type.NUMBERS]:
            return Sequence(None, NUMBER, is_list=True)
        case [_Type.MODULE]:
            value.is_module = True
        case [_Type.TEXT] if not value.place:  # it stays one value, since it may name a device
            value.alternative = Other.TEXT
        case [only]:
            return _PLAIN.get(only, value)
    return value


def _types(frame: Frame, node: ast.expr | None) -> Iterator[_Type]:
    """The members of a union."""
    match node:
        case ast.Constant(None):
            yield _Type.NONE
        case ast.Constant(str(code)):
            yield from _types(frame, parse_expression(code))
        case ast.BinOp(left, ast.BitOr(), right):
            yield from (*_types(frame, left), *_types(frame, right))
        case ast.Subscript():
            yield from _generic_types(frame, node)
        case _:
            yield from _named_types(peek(frame, node) if node else None)


def _generic_types(frame: Frame, node: ast.Subscript) -> Iterator[_Type]:
    name = library_name(frame, node.value).rpartition(".")[2]
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    given = [p for p in parts if not (isinstance(p, ast.Constant) and p.value is ...)]
    inner = (kind for part in given for kind in _types(frame, part))
    if name in ("Union", "Optional"):
        yield from (*inner, *[_Type.NONE] * (name == "Optional"))
    elif name not in _SEQUENCES:
        yield _Type.ARRAY if name in ("ndarray", "NDArray") else _Type.OTHER
    elif (items := set(inner)) == {_Type.TENSOR}:
        yield _Type.TENSORS
    else:
        yield _Type.NUMBERS if items <= {_Type.NUMBER, _Type.NUMBERS} else _Type.OTHER


def _named_types(value: Value | None) -> Iterator[_Type]:
    match value:
        case Choice(options):  # an alias of a union
            yield from (kind for option in options for kind in _named_types(option))
        case External(name):
            yield _TYPES.get(name, _Type.OTHER)
        case Class() if "torch.Tensor" in value.library_bases:
            yield _Type.TENSOR
        case _:
            yield _Type.NONE if value is NONE else _Type.OTHER
