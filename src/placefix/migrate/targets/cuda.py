"""`--to cuda`: a script that was written for the CPU uses a GPU where there is one."""

from __future__ import annotations

from dataclasses import replace

from placefix.migrate.common.step import Target, bind
from placefix.migrate.cuda import (
    arrays,
    batches,
    collectors,
    device_choice,
    generators,
    host_training,
    leaves,
    loads,
    models,
    unseen_inputs,
    unseen_results,
)
from placefix.migrate.cuda.spelling import CUDA
from placefix.training.selection import script_files

TARGET = Target(
    "cuda",
    opening=(
        # The script's own device is made a GPU before any move names it.
        bind(CUDA, device_choice),
        # With the weights on the device, the placement rules see what has to follow them.
        bind(CUDA, models),
        # What is computed from a model's output is on the device by now.
        bind(CUDA, leaves),
        # Left to the placement rules, a batch might be moved with its whole data set.
        bind(CUDA, batches),
    ),
    closing=(bind(CUDA, loads, collectors, arrays, generators, unseen_inputs, unseen_results),),
    stages=(),
    reports=bind(CUDA, host_training),
    select=script_files,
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
