"""Gathers what `verify --fix` must know before it moves a tensor: how else the run used it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from . import optable
from .blame import weights
from .compute import Call
from .gpu import Gpu, Violation
from .marks import Mark, Origin, mark_of, on_device, tensors_in
from .modules import Modules
from .protocol import Evidence, Role, Source
from .stack import Author, Site, frames
from .variables import roles_in

Roles = dict[str, Role]


@dataclass(frozen=True)
class Scene:
    """A mismatch, the first time that it occurred."""

    birthplaces: list[Site]  # of the stray, as they will be reported
    parts: set[Site]  # of all that would move with it
    site: Site | None
    frames: list[Roles]
    operand: int | None


def _sites(origins: Iterable[Origin]) -> list[Site]:
    return [origin.trail.user[0] for origin in origins if origin.trail.user]


def _ties(operation: str) -> bool:
    return operation not in optable.UNCHECKED and not optable.first_decides(operation)


class Witness:
    def __init__(self, gpu: Gpu, modules: Modules) -> None:
        self.gpu = gpu
        gpu.on_call, gpu.on_host_birth = self.see_call, self.see_birth
        modules.on_build = lambda frame: self.see_birth(Source.MODULE, start=frame)
        self.at_birth: dict[Site, Roles] = {}  # what held every time that the line ran
        self.partners: defaultdict[Site, set[Site]] = defaultdict(set)
        self.needs_host: set[Site] = set()
        self.given_numbers: set[Site] = set()
        self.latest: Call | None = None

    def see_birth(self, source: Source, start: FrameType | None = None) -> None:
        """A host value is being made; a module may be named by the callers of its maker too."""
        with torch._C.DisableTorchFunction():
            for frame in self._user_frames(start)[: None if source is Source.MODULE else 1]:
                site = Site.of(frame)
                before = self.at_birth.get(site)
                if before != {}:
                    now = roles_in(self.gpu, frame, lambda value: False)
                    kept = {path: role for path, role in (before or now).items() if now.get(path)}
                    self.at_birth[site] = kept

    def see_call(self, call: Call) -> None:
        self.latest = call
        if len(call.args) == 2 and isinstance(call.args[1], (int, float)):
            self.given_numbers.update(self.gpu.stack.trail(depth=1).user)
        operands = tensors_in((*call.args, *call.kwargs.values()))
        marks = [mark for mark in map(mark_of, operands) if mark and not mark.on_device]
        sites = set(_sites(origin for mark in marks for origin in mark.origins))
        if call.name in optable.HOST_USES or call.kwargs.get("generator") is not None:
            self.needs_host |= sites
        elif len(sites) > 1 and not any(map(on_device, operands)) and _ties(call.name):
            for site in sites:
                self.partners[site] |= sites

    def scene(self, violation: Violation, mark: Mark, module: Any, built: Iterable[Site]) -> Scene:
        def is_stray(value: Any) -> bool:
            if module is not None:
                return value is module
            own = mark_of(value) if isinstance(value, torch.Tensor) else None
            return own is not None and own[:2] == mark[:2]

        marks = [mark] if module is None else map(mark_of, weights(module))
        parts = _sites(origin for one in marks if one for origin in one.origins)
        stack = self._user_frames()
        args = self.latest.args if self.latest else ()
        positions = [i for i, arg in enumerate(args) if any(arg is s for s in violation.strays)]
        return Scene(
            list(built) or parts,
            set(parts),
            Site.of(stack[0]) if stack else None,
            [roles_in(self.gpu, frame, is_stray) for frame in stack],
            positions[0] if len(positions) == 1 and len(args) == 2 else None,
        )

    def evidence(self, scene: Scene) -> Evidence:
        others = {other for part in scene.parts for other in self.partners.get(part, ())}
        return Evidence(
            at_origins=[self.at_birth.get(site, {}) for site in scene.birthplaces],
            at_meeting=scene.frames,
            operand=None if scene.site in self.given_numbers else scene.operand,
            used_on_host=bool(scene.parts & self.needs_host or others - scene.parts),
        )

    def _user_frames(self, start: FrameType | None = None) -> list[FrameType]:
        return [frame for frame in frames(start) if self.gpu.stack.author(frame) is Author.USER]
