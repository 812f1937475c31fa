"""The attributes and items of values of unknown kind."""

from __future__ import annotations

from collections.abc import Callable

from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join
from placefix.interpreter.library import (
    loaders,
)
from placefix.interpreter.places import OriginKind, Symbol, has_origins, origins_of
from placefix.interpreter.values import (
    SOME,
    Placed,
    Unknown,
    Value,
)


def part_of(
    frame: Frame,
    owner: Unknown,
    key: str,
    make: Callable[[], Value] | None = None,
    *,
    is_item: bool = False,
) -> Value:
    """An attribute or item. It stays one object, so that what is learnt about it adds up."""
    if owner.parts is None:
        owner.parts = {}
    part = owner.parts.get(key)
    if part is None:
        part = owner.parts[key] = make() if make else _unknown_part(owner, is_item)
        if isinstance(part, Placed):
            part.seen_in = frame.block, frame.statement
        if type(part) is Unknown and key in (".weight", ".grad"):
            part.note_shape(frame.block)
    return part


def _unknown_part(owner: Unknown, is_item: bool) -> Unknown:
    if is_item or owner.is_output or has_origins(owner.place):
        part = Unknown(owner.place, SOME if owner.rank and loaders.is_loaded(owner.place) else None)
        part.basis, part.is_output = owner if is_item else None, owner.is_output
    elif owner.place:
        symbol = Symbol()
        symbol.peers = owner.held_by
        part = Unknown((symbol,))
    else:
        part = Unknown()
    part.held_by, part.inside = owner.held_by, owner.inside
    return part


def replace_part(frame: Frame, owner: Unknown, key: str, value: Value) -> None:
    parts = owner.parts = owner.parts or {}
    old = parts.get(key)
    is_loaded = any(origin.step is not OriginKind.MODULE for origin in origins_of(owner.place))
    parts[key] = join(old or Unknown(), value) if frame.block and not is_loaded else value
