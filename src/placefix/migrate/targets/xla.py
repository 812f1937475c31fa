"""`--to xla`: PyTorch/XLA, on one device or on all of a host's."""

from __future__ import annotations

from dataclasses import replace

from placefix.migrate.common import (
    autocast,
    availability,
    cuda_left,
    device_names,
    empty_blocks,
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
from placefix.migrate.replicas import (
    collectives,
    ddp,
    device_queries,
    one_rank,
    process_group,
    replicas_left,
    samplers,
    spawn,
    sync_collectives,
)
from placefix.migrate.replicas.spelling import REPLICAS
from placefix.migrate.spmd import shard_batches, unwrap, use_spmd, whole_batches
from placefix.migrate.spmd.spelling import SPMD
from placefix.migrate.xla import (
    activations,
    argument_checks,
    barrier,
    bookkeeping,
    changing_shapes,
    checkpoints,
    clip_before_reduce,
    collected_reads,
    compare_on_device,
    computed_reads,
    data_parallel,
    device_loader,
    early_sync,
    exhausted_loader,
    generation,
    grad_scaler,
    growing_tensor,
    half_to_numpy,
    hazards,
    host_copies,
    item_reads,
    late_compiles,
    late_move,
    launch,
    library_ties,
    loading,
    masked_fill,
    masked_sum,
    matmul_precision,
    meters,
    mixed_types,
    moving_slice,
    named_read,
    needless_read,
    one_device,
    optimizer_step,
    packed_sequences,
    progress_bar,
    reads_left,
    returned_read,
    returned_table,
    running_sum,
    sample_pool,
    seeds,
    slow_operators,
    steering_read,
    step_closure,
    step_function,
    stored_reads,
    sum_with_graph,
    sync,
    tied_weights,
    timers,
    unchecked_arguments,
    unsupported,
)
from placefix.migrate.xla.libraries import accelerate, lightning, timm, transformers
from placefix.migrate.xla.spelling import XLA

_ANY_NUMBER = Target(
    "xla",
    stages=(
        # The settings that `utilities` would drop.
        bind(XLA, matmul_precision),
        # Dead CPU branches go early, and launches, which say where a device may be used.
        bind(XLA, availability, data_parallel, spawn),
        bind(REPLICAS, device_queries, tensor_devices),
        # A library has its own words for devices, which the next steps would take for PyTorch's.
        bind(XLA, transformers, accelerate, lightning, timm),
        # CUDA's spellings become XLA's, which all later steps look for.
        bind(
            XLA, device_names, moves, tensor_types, autocast, utilities, unsupported, events, launch
        ),
        # Samplers ask the process group if one is left, so that is decided before them.
        bind(REPLICAS, scattered_inputs, process_group),
        bind(REPLICAS, ddp, samplers, collectives),
        # The scaler hides `optimizer.step()`, and weights can be tied only after the last move.
        bind(XLA, same_branches, grad_scaler, seeds, exhausted_loader),
        bind(XLA, late_move, checkpoints, loading, clip_before_reduce, half_to_numpy),
        bind(XLA, library_ties, mixed_types, activations, packed_sequences),
        bind(XLA, tied_weights, optimizer_step, barrier, moving_slice, compare_on_device),
        bind(XLA, item_reads, argument_checks, masked_fill, masked_sum, sample_pool, generation),
        # A wrapped loader syncs, and where the sync is decides what each read costs.
        bind(XLA, device_loader),
        bind(XLA, progress_bar, growing_tensor),
        bind(
            XLA,
            sum_with_graph,
            returned_read,
            returned_table,
            named_read,
            needless_read,
            meters,
            running_sum,
            collected_reads,
            stored_reads,
        ),
        bind(XLA, bookkeeping),
        bind(XLA, early_sync, steering_read),
        bind(XLA, computed_reads),
        bind(XLA, stored_reads),
        # With its reads gone, a loop's batch may no longer be needed on the host.
        bind(XLA, device_loader),
        bind(XLA, host_copies),
        bind(XLA, step_closure),
        # A sync belongs after all device work, so it goes in once that work is in place.
        bind(XLA, sync, step_function),
        bind(XLA, sync_collectives),
        bind(XLA, timers, one_rank),
        bind(REPLICAS, empty_blocks, shared_helpers),
    ),
    joint=bind(REPLICAS, shared_helpers),
    reports=bind(
        XLA,
        cuda_left,
        reads_left,
        slow_operators,
        hazards,
        late_compiles,
        changing_shapes,
        unchecked_arguments,
        replicas_left,
    ),
    notes=(
        "XLA compiles once for each batch shape; `drop_last=True` avoids a short last batch.",
        "A TPU multiplies float32 in bfloat16 unless `set_mat_mul_precision` asks for more.",
    ),
)
_ALL_DEVICES = replace(
    _ANY_NUMBER,
    # SPMD splits the batches of a finished port, and is switched on only if any were split.
    stages=(
        *_ANY_NUMBER.stages,
        bind(SPMD, unwrap, shard_batches),
        bind(SPMD, use_spmd, shared_helpers),
    ),
    joint=bind(SPMD, shared_helpers),
    reports=(*_ANY_NUMBER.reports, *bind(SPMD, whole_batches)),
    notes=(
        *_ANY_NUMBER.notes,
        "Ports like this were run on two of XLA's CPU devices; on a TPU they are unverified.",
    ),
)
TARGET = replace(
    _ANY_NUMBER, reports=(*_ANY_NUMBER.reports, *bind(XLA, one_device)), multi_device=_ALL_DEVICES
)
