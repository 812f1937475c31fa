"""Gives the original XLA's running variance, which no port can change.

CUDA's batch norm adds the unbiased variance of each batch to `running_var`, and XLA's the biased.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .device import Device, unobserved
from .draws import patch


def install(device: Device) -> None:
    def batch_norm(
        original: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        training: bool,
        momentum: float,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        given = input, weight, bias, running_mean, running_var, training, momentum, *args
        if running_var is None or not (training and device.holds(input) and input.numel()):
            return original(*given, **kwargs)
        with unobserved():
            kept = running_var * (1 - momentum)
        result = original(*given, **kwargs)
        with unobserved():
            running_var.data.lerp_(kept, running_var.numel() / input.numel())
        return result

    patch(torch, "batch_norm", batch_norm)
