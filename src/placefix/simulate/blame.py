"""Turn a stray value into the user's line that is at fault."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, dropwhile
from typing import Any

import torch
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)
from torch.utils.weak import WeakIdKeyDictionary

from .gpu import Gpu, Violation
from .marks import Mark, Origin, mark_of, on_device, set_mark
from .modules import Modules
from .patching import around
from .protocol import Mismatch, Position, Source, Stray
from .stack import Author, Site, Trail, frames
from .storage import tensors_within

Module = torch.nn.Module


def _is_returned(site: Site) -> bool:
    return site.next_instruction() == "RETURN_VALUE"


def _library(trail: Trail) -> Position | None:
    return trail.library and trail.library.position()


def _stray(origin: Origin) -> Stray:
    trail = origin.trail
    return Stray(
        origin.source, trail.calls(), _library(trail), origin.loader and origin.loader.innermost()
    )


def weights(module: Module) -> Iterator[torch.Tensor]:
    return chain(module.parameters(), module.buffers())


def _comes_from(tensor: torch.Tensor, origin: Origin) -> bool:
    mark = mark_of(tensor)
    return mark is not None and mark.origins[0] is origin


def _note_weight(module: Module, name: str, weight: torch.Tensor | None) -> None:
    if mark := mark_of(weight):
        set_mark(weight, mark._replace(is_weight=True))


class Blame:
    def __init__(self, gpu: Gpu, modules: Modules) -> None:
        self.gpu, self.stack, self.modules = gpu, gpu.stack, modules.built
        self.moved: Any = WeakIdKeyDictionary()  # the modules that have been on the device
        around(Module, "_apply")(self._note_move)
        register_module_parameter_registration_hook(_note_weight)
        register_module_buffer_registration_hook(_note_weight)

    def _note_move(self, original: Any, module: Module, *args: Any, **kwargs: Any) -> Any:
        result = original(module, *args, **kwargs)
        if on_device(next(weights(module), None)):
            self.moved[module] = True
        return result

    def mismatch(
        self, violation: Violation, mark: Mark | None, module: Module | None, meeting: Trail
    ) -> Mismatch:
        origins = mark.origins if mark else (Origin(Source.CREATED, meeting),)
        strays = [_stray(origin) for origin in origins]
        first = origins[0]
        at_fault = False
        if module is not None:
            strays = [self._module_stray(module, strays[0])]
            # The caller cannot move a module that a library builds and uses within one call.
            first = Origin(Source.MODULE, self.modules[module])
            at_fault = first.trail.user == meeting.user and first.trail.library is not None
        elif first.trail.library is not None:
            at_fault = not self._user_handled(first)
        return Mismatch(
            violation.clash,
            violation.operation,
            tuple(dict.fromkeys(strays)),
            meeting.calls(),
            _library(meeting),
            library_at_fault=at_fault and meeting.library is not None,
        )

    def unmoved_module(self, mark: Mark) -> Module | None:
        """The outermost module that has the tensor among its weights and was always on the host."""
        holders = [
            module
            for module in list(self.modules.keys())
            if any(_comes_from(weight, mark.origins[0]) for weight in weights(module))
            and not any(map(on_device, weights(module)))
            and module not in self.moved
        ]
        return max(holders, key=lambda module: len(list(module.modules())), default=None)

    def _module_stray(self, module: Module, tensor: Stray) -> Stray:
        built, name = self.modules[module], type(module).__name__
        given = built.innermost() not in tensor.calls
        if given and next(module.parameters(), None) is None:  # a loss's class weights, say
            return Stray(tensor.source, tensor.calls, tensor.library, built.innermost(), name)
        owner = self.owner_of(module)
        maker = built.innermost() if owner != built.user else None
        return Stray(Source.MODULE, tuple(map(Site.position, owner)), _library(built), maker, name)

    def owner_of(self, module: Module | None) -> tuple[Site, ...]:
        """The calls that built it, less those that only return it and leave the move to others."""
        calls: tuple[Site, ...] = self.modules[module].user
        return tuple(dropwhile(_is_returned, calls)) or calls

    def _user_handled(self, origin: Origin) -> bool:
        """Whether a tensor that a library made is in the user's variables or was passed on."""
        entered = None
        for frame in frames():
            author = self.stack.author(frame)
            if author is Author.USER:
                for holder in filter(None, (frame, entered)):
                    # What a library's object keeps in its attributes, the library manages.
                    tensors = tensors_within(dict(holder.f_locals), attributes=False)
                    if any(_comes_from(tensor, origin) for tensor in tensors):
                        return True
            entered = None if author is Author.USER else frame
        return False
