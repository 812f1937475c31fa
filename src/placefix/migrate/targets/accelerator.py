"""`--to accelerator`: whichever device PyTorch finds."""

from __future__ import annotations

from placefix.migrate.accelerator import (
    backend_limits,
    checkpoints,
    device_counts,
    gpu_checks,
    guards,
    mixed_precision,
    old_spellings,
)
from placefix.migrate.accelerator.spelling import ACCELERATOR
from placefix.migrate.common import (
    bind,
    cuda_left,
    device_names,
    events,
    moves,
    same_branches,
    tensor_types,
    utilities,
)
from placefix.migrate.targets import Target

TARGET = Target(
    "accelerator",
    stages=(
        bind(ACCELERATOR, old_spellings, device_counts),
        bind(ACCELERATOR, gpu_checks),
        bind(ACCELERATOR, mixed_precision),
        bind(ACCELERATOR, device_names, events),
        bind(ACCELERATOR, moves, tensor_types, utilities),
        bind(ACCELERATOR, same_branches, guards, checkpoints),
    ),
    reports=bind(ACCELERATOR, cuda_left, backend_limits),
    notes=("The ported code needs PyTorch 2.6 or newer.",),
)
