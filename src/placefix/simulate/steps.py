"""Count training steps, and stop the program after a number of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .patching import around


class Listener(Protocol):
    def see_optimizer(self, optimizer: Optimizer) -> None: ...
    def see_backward(self, roots: tuple[Any, ...]) -> None: ...
    def before_update(self, optimizer: Optimizer | None) -> None: ...
    def after_step(self, optimizer: Optimizer | None) -> None: ...


class Steps:
    """Steps of `torch.optim`; or backward passes, in a program that updates weights itself."""

    def __init__(
        self, limit: int | None, stop: Callable[[], None], listener: Listener | None
    ) -> None:
        self.limit, self.stop, self.listener = limit, stop, listener
        self.done, self.has_optimizer = 0, False
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        around(Optimizer, "add_param_group")(self._add_group)
        around(torch.autograd, "_engine_run_backward")(self._backward)

    def _stop_if_done(self) -> None:
        if self.limit is not None and self.done >= self.limit:
            self.stop()

    def _before_step(self, optimizer: Optimizer, *call: Any) -> None:
        self._stop_if_done()
        if self.listener:
            self.listener.before_update(optimizer)

    def _after_step(self, optimizer: Optimizer, *call: Any) -> None:
        self.done += 1
        if self.listener:
            self.listener.after_step(optimizer)
        self._stop_if_done()

    def _add_group(self, original: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        if not self.has_optimizer:
            self.has_optimizer, self.done = True, 0
        original(optimizer, *args, **kwargs)
        if self.listener:
            self.listener.see_optimizer(optimizer)

    def _backward(self, original: Any, roots: tuple[Any, ...], *args: Any, **kwargs: Any) -> Any:
        is_nested = torch._C._current_graph_task_id() >= 0
        if is_nested or not kwargs["accumulate_grad"]:
            return original(roots, *args, **kwargs)
        self._stop_if_done()
        if self.listener:
            self.listener.see_backward(roots)
        result = original(roots, *args, **kwargs)
        if not self.has_optimizer:
            self.done += 1
            if self.listener:
                self.listener.before_update(None)
                self.listener.after_step(None)
        return result
