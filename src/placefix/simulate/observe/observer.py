"""Logs each step's losses and the weights that go into it.

On XLA a value is read only once the program's own graphs have computed it, so observing compiles
and runs nothing until the program has ended.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.optim import Optimizer

from ..events import Loss, Snapshot, Step, Traits
from ..log import Log
from ..modules import Modules
from ..patching import around
from ..protocol import Comparing, Draws
from . import control, output, seeds
from .census import Census, parameters_of
from .device import Device, unobserved
from .draws import HostDraws
from .probe import Probe
from .samples import HALF_TYPES, Pending, checksum, is_plain, sample

SNAPSHOTS_PER_DOUBLING = 16  # every step up to the 32nd, then every other up to the 64th...


class Observer:
    def __init__(
        self, device: Device, modules: Modules, log: Log, comparing: Comparing | None
    ) -> None:
        self.device, self.stack, self.log = device, modules.stack, log
        self.census, self.pending = Census(device, modules), Pending(device)
        self.done, self.is_half_precision = 0, False
        self.unsynced: dict[Optimizer | None, int] = {}
        self.summed: set[str] = set()
        self.scaled: tuple[weakref.ref[torch.Tensor], torch.Tensor] | None = None
        self.draws: HostDraws | None = None
        self.probe: Probe | None = None
        around(torch.amp.GradScaler, "scale")(self._note_scaling)
        around(torch.autocast, "__enter__")(self._note_autocast)
        if comparing:
            if comparing.draws is not Draws.NATIVE:
                self.draws = HostDraws(device, own_stream=comparing.draws is Draws.OWN_STREAM)
            seeds.install()
            output.install(self.stack, log)
            if comparing.noise:
                control.install(comparing.noise, self.stack)
            if (step := comparing.probed_step) is not None:
                self.probe = Probe(self.census, self.pending, log, lambda: self.done + 1 == step)

    def _note_scaling(self, original: Any, scaler: Any, outputs: Any) -> Any:
        result = original(scaler, outputs)
        if isinstance(result, torch.Tensor) and result is not outputs:
            self.scaled = weakref.ref(result), outputs
        return result

    def _note_autocast(self, original: Any, context: Any) -> Any:
        entered = original(context)
        # The simulated GPU's autocast changes no dtype.
        self.is_half_precision |= any(map(torch.is_autocast_enabled, ("xla", "cpu")))
        return entered

    def see_optimizer(self, optimizer: Optimizer) -> None:
        self.census.optimizers.setdefault(optimizer, self.stack.user_line())

    def see_backward(self, roots: tuple[Any, ...]) -> None:
        step, position = self.done + 1, self.stack.user_line()
        self.device.enter_step(step, 0)
        for root in roots:
            if self.scaled and self.scaled[0]() is root:
                root, self.scaled = self.scaled[1], None
            if isinstance(root, torch.Tensor) and root.numel() == 1 and is_plain(root):
                self.is_half_precision |= root.dtype in HALF_TYPES
                self.pending.add([root], lambda one: self.log.add(Loss(step, one[0], position)))

    def before_update(self, optimizer: Optimizer | None) -> None:
        step = self.done + 1
        if step % max(1, 2 ** (step.bit_length() - 1) // SNAPSHOTS_PER_DOUBLING) == 0:
            self._snapshot(step)
        if self.device.is_lazy:
            models = self.census.models
            own = (
                parameters_of(optimizer)
                if optimizer
                else (p for m in models for p in m.parameters())
            )
            with unobserved():
                is_synced = all(self.device.is_ready(one) for one in own if one.grad is not None)
            self.unsynced[optimizer] = 0 if is_synced else self.unsynced.get(optimizer, -1) + 1

    def after_step(self, optimizer: Optimizer | None) -> None:
        self.done += 1
        groups = optimizer.param_groups if optimizer else []
        rates = [rate for group in groups if isinstance(rate := group.get("lr"), (int, float))]
        unsynced = self.unsynced.get(optimizer, 0)
        self.log.add(Step(self.done, rates, self.stack.user_line(), unsynced))
        self.device.enter_step(self.done, unsynced)

    def flush(self) -> None:
        self.pending.poll()
        self.log.add(Traits(self.is_half_precision, self.draws.count if self.draws else 0))

    def finish(self) -> None:
        self.device.finish()
        self._snapshot(None)
        self.flush()

    def _snapshot(self, step: int | None) -> None:
        tensors, news = self.census.take()
        for weight in news:
            self.log.add(weight)
        snapshot = Snapshot(step, {}, {}, {})
        with unobserved():
            ready = {name: one for name, one in tensors.items() if self.device.is_ready(one)}
            for name, value in zip(ready, self.device.read(list(ready.values())), strict=True):
                self.is_half_precision |= value.dtype in HALF_TYPES
                snapshot.values[name] = sample(value)
                if value.numel() and (step is None or name not in self.summed):
                    self.summed.add(name)
                    snapshot.checksums[name] = checksum(value)
                if step and not self.device.is_lazy and value.is_leaf:
                    gradient = value.grad
                    if gradient is not None and is_plain(gradient):
                        snapshot.gradients[name] = sample(gradient)
        self.log.add(snapshot)
