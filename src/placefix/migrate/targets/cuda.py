"""`--to cuda`: a script that was written for the CPU uses a GPU where there is one."""

from __future__ import annotations

from dataclasses import replace

from placefix.migrate.common.step import Target, bind
from placefix.migrate.cuda import device_choice, host_training, leaves, loads, models
from placefix.migrate.cuda.spelling import CUDA

TARGET = Target(
    "cuda",
    opening=(
        # The script's own device is made a GPU before any move names it.
        bind(CUDA, device_choice),
        # With the weights on the device, the placement rules see what has to follow them.
        bind(CUDA, models, leaves),
    ),
    closing=(bind(CUDA, loads),),
    stages=(),
    reports=bind(CUDA, host_training),
)


def after_cuda(target: Target) -> Target:
    """The same target, which first makes CUDA code of a script that has no device."""
    return replace(
        target,
        opening=TARGET.opening,
        closing=TARGET.closing,
        reports=(*target.reports, *TARGET.reports),
        multi_device=target.multi_device and after_cuda(target.multi_device),
    )
