"""Count training steps, and stop the program after a number of them."""

from __future__ import annotations

from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .patching import around


class EnoughSteps(BaseException):
    """Not an Exception, so that the program's own handlers let it through."""


class Steps:
    """Steps of `torch.optim`; or backward passes, in a program that updates weights itself."""

    def __init__(self, limit: int | None) -> None:
        self.limit, self.done, self.has_optimizer = limit, 0, False
        register_optimizer_step_post_hook(self._after_step)
        around(torch.optim.Optimizer, "add_param_group")(self._add_group)
        around(torch.autograd, "_engine_run_backward")(self._backward)

    def _stop_if_done(self) -> None:
        if self.limit is not None and self.done >= self.limit:
            raise EnoughSteps

    def _after_step(self, *step: Any) -> None:
        self.done += 1
        self._stop_if_done()

    def _add_group(self, original: Any, *args: Any, **kwargs: Any) -> None:
        if not self.has_optimizer:
            self.has_optimizer, self.done = True, 0
        original(*args, **kwargs)

    def _backward(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        is_nested = torch._C._current_graph_task_id() >= 0
        if kwargs["accumulate_grad"] and not (self.has_optimizer or is_nested):
            self._stop_if_done()
            self.done += 1
        return original(*args, **kwargs)
