"""Records what each module takes and returns in one step, to find the first that differs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.module import (
    register_module_forward_hook,
    register_module_forward_pre_hook,
)
from torch.utils._pytree import tree_leaves

from ..events import Activation
from ..log import Log
from .census import Census
from .device import unobserved
from .samples import Pending, is_plain


class Probe:
    def __init__(
        self, census: Census, pending: Pending, log: Log, is_probed: Callable[[], bool]
    ) -> None:
        self.census, self.pending, self.log, self.is_probed = census, pending, log, is_probed
        self.names: dict[int, str] = {}
        self.inputs: dict[int, torch.Tensor | None] = {}
        register_module_forward_pre_hook(self._before)
        register_module_forward_hook(self._after)

    def _before(self, module: Module, inputs: Any) -> None:
        if self._is_wanted():
            with unobserved():
                first = _first_tensor(inputs)  # the module may write to it
                self.inputs[id(module)] = None if first is None else first.clone()

    def _after(self, module: Module, inputs: Any, outputs: Any) -> None:
        if not self._is_wanted():
            return
        with unobserved():
            if id(module) not in self.names:
                self.census.enrol()
                self.names = {id(one): name for name, one in self.census.named_modules()}
            given, result = self.inputs.pop(id(module), None), _first_tensor(outputs)
        name = self.names.setdefault(id(module), type(module).__name__)
        if given is not None and result is not None:
            position = self.census.modules.stack.user_line()
            sizes = [given.numel(), result.numel()]
            self.pending.add(
                [given, result],
                lambda ins, outs: self.log.add(Activation(name, sizes, ins, outs, position)),
            )

    def _is_wanted(self) -> bool:
        """A checkpoint calls its modules again in the backward pass."""
        return self.is_probed() and torch._C._current_graph_task_id() < 0


def _first_tensor(value: Any) -> torch.Tensor | None:
    tensors = (one for one in tree_leaves(value) if isinstance(one, torch.Tensor))
    return next(filter(is_plain, tensors), None)
