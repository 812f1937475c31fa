"""Describes a mismatch of a run as the rules of `placefix fix` need it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from placefix.overlays import all_overlays
from placefix.placement.observed import Kind, Point, Sighting
from placefix.simulate.protocol import Clash, Evidence, Mismatch, Position, Role, Source
from placefix.verify.sources import Sources, package_of


def _kind(mismatch: Mismatch) -> Kind | None:
    source = mismatch.strays[0].source
    if mismatch.clash is Clash.NUMPY:
        # Any other library may need the same tensor on the device too.
        is_for_host = (
            not mismatch.library
            or package_of(mismatch.library.path) in all_overlays().host_packages
        )
        return Kind.NUMPY if is_for_host else None
    if mismatch.operation == "pack_padded_sequence":
        return None if mismatch.library else Kind.LENGTHS
    if mismatch.clash not in (Clash.MIXED, Clash.INDEXED) or mismatch.library_at_fault:
        return None
    is_cast = any(stray.source is Source.CAST for stray in mismatch.strays)
    if is_cast or source in (Source.CREATED, Source.LOADED):
        return Kind.INDEXED if mismatch.clash is Clash.INDEXED else Kind.TENSOR
    return {Source.BATCH: Kind.BATCH, Source.MODULE: Kind.MODULE}.get(source)


def sighting(mismatch: Mismatch, evidence: Evidence | None, sources: Sources) -> Sighting | None:
    kind = _kind(mismatch)
    if kind is None or evidence is None or not mismatch.calls:
        return None
    births = [stray.calls[0] for stray in mismatch.strays if stray.calls]
    origins = _points(births, evidence.at_origins, sources)
    is_complete = len(origins) == len(mismatch.strays)
    reasons = [stray.source for stray in mismatch.strays]
    origins = tuple(p for p, s in zip(origins, reasons, strict=False) if s is not Source.DISCARDED)
    if kind is Kind.MODULE and origins and not mismatch.strays[0].library:
        origins = (replace(origins[0], is_stray=True),)
    calls = _points(mismatch.calls, evidence.at_meeting, sources)
    if not calls or not (is_complete or kind in (Kind.NUMPY, Kind.LENGTHS)):
        return None
    return Sighting(
        kind,
        origins,
        calls,
        is_direct=mismatch.library is None,
        operand=evidence.operand,
        is_movable=not evidence.used_on_host and Source.CAST not in reasons,
    )


def _points(
    positions: Sequence[Position], frames: Sequence[Mapping[str, Role]], sources: Sources
) -> tuple[Point, ...]:
    def having(frame: Mapping[str, Role], role: Role) -> tuple[str, ...]:
        return tuple(code for code in frame if frame[code] is role)

    return tuple(
        Point(
            sources.span(position),
            devices=having(frame, Role.DEVICE),
            tensors=having(frame, Role.TENSOR),
            strays=having(frame, Role.STRAY),
            lists_of_strays=having(frame, Role.STRAYS),
        )
        for position, frame in zip(positions, frames, strict=False)
    )
