"""How a target writes what CUDA code says."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from placefix.training.program import Program


@dataclass(frozen=True)
class Spelling:
    """Each string is a template for `Draft.spell`, in which `{0}` is a call's first argument."""

    title: str  # the target's name in messages
    device: str  # the device, as an object
    device_text: str  # the device, as a string
    is_on_device: str  # what follows `x` in place of `.is_cuda`
    autocast: str  # the start of the call, without its closing bracket
    half: str | None  # the type that replaces float16 under autocast, if any does
    # By library name, or `name().attribute`, or `module.*` for assignments to a module's settings.
    # None deletes the statement, and "True" settles the conditions that the call is in.
    # A name without brackets takes over the arguments as they are.
    calls: Mapping[str, str | None]
    modules: Mapping[str, str]  # the module behind each name that the templates use
    helpers: Mapping[str, str]  # the definition of each function that the templates call
    backend: str | None = None  # the module whose import makes `device_text` valid
    early_device: str | None = None  # where `device` would start the runtime before the replicas
    indexed_device: str | None = None  # device number `{0}`; None: a process has only one
    any_device: str | None = None  # `{0}`, which may be a device, a number or None
    may_stay: Callable[[Program, ast.AST], bool] = lambda *_: False  # this use of CUDA
