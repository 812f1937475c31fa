"""`--to xla`: PyTorch/XLA on one device."""

from __future__ import annotations

from placefix.rules.porting import (
    autocast,
    availability,
    bind,
    cuda_left,
    device_names,
    events,
    moves,
    same_branches,
    utilities,
)
from placefix.rules.xla import (
    barrier,
    checkpoints,
    clip_before_reduce,
    collected_reads,
    compare_on_device,
    data_parallel,
    device_loader,
    exhausted_loader,
    grad_scaler,
    half_to_numpy,
    hazards,
    late_move,
    launch,
    loading,
    meters,
    moving_slice,
    named_read,
    optimizer_step,
    reads_left,
    records,
    returned_read,
    running_sum,
    seeds,
    slow_operators,
    step_closure,
    step_function,
    stored_reads,
    sum_with_graph,
    sync,
    tied_weights,
    unsupported,
)
from placefix.rules.xla.spelling import XLA
from placefix.targets import Target

TARGET = Target(
    "xla",
    stages=(
        bind(XLA, availability, data_parallel),
        bind(XLA, device_names, moves, autocast, utilities, unsupported, events, launch),
        bind(XLA, same_branches, grad_scaler, seeds, exhausted_loader),
        bind(XLA, late_move, checkpoints, loading, clip_before_reduce, half_to_numpy),
        bind(XLA, tied_weights, optimizer_step, barrier, moving_slice, compare_on_device),
        bind(XLA, device_loader),
        bind(
            XLA,
            sum_with_graph,
            returned_read,
            named_read,
            meters,
            running_sum,
            collected_reads,
            stored_reads,
        ),
        bind(XLA, records),
        bind(XLA, step_closure),
        bind(XLA, sync, step_function),
    ),
    reports=bind(XLA, cuda_left, reads_left, slow_operators, hazards),
    notes=(
        "XLA compiles once for each batch shape; `drop_last=True` avoids a short last batch.",
        "If a dataset raises inside MpDeviceLoader, the epoch ends early and the program goes on.",
    ),
)
