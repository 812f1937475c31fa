"""`--to accelerator`: whichever device PyTorch finds."""

from __future__ import annotations

from placefix.migrate.accelerator import (
    backend_limits,
    checkpoints,
    device_counts,
    gpu_checks,
    group_backend,
    guards,
    mixed_precision,
    old_spellings,
    transfers,
)
from placefix.migrate.accelerator.selection import files_to_port
from placefix.migrate.accelerator.spelling import ACCELERATOR
from placefix.migrate.common import (
    cuda_left,
    device_names,
    events,
    moves,
    same_branches,
    scattered_inputs,
    shared_helpers,
    tensor_devices,
    tensor_types,
    utilities,
)
from placefix.migrate.common.step import Target, bind

TARGET = Target(
    "accelerator",
    stages=(
        # Rare spellings become the common ones, so that each later step knows only those.
        bind(ACCELERATOR, old_spellings, device_counts, tensor_devices),
        # What stays under a check for CUDA stays CUDA code, so the checks are decided first.
        bind(ACCELERATOR, gpu_checks),
        # It recognises its calls by the "cuda" that `device_names` replaces.
        bind(ACCELERATOR, mixed_precision),
        # The program's own device variable is ported before any move is made to name it.
        bind(ACCELERATOR, device_names, events, group_backend),
        bind(ACCELERATOR, moves, tensor_types, utilities),
        # Only what no step above could port needs a guard.
        bind(ACCELERATOR, same_branches, guards, transfers, checkpoints, scattered_inputs),
        bind(ACCELERATOR, shared_helpers),
    ),
    joint=bind(ACCELERATOR, shared_helpers),
    reports=bind(ACCELERATOR, cuda_left, backend_limits),
    select=files_to_port,
    notes=("The ported code needs PyTorch 2.6 or newer.",),
)
