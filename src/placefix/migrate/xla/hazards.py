"""Report what XLA runs differently, and only the author can decide about."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.packed_sequences import RECURRENT, padded_batches
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.flow import assigned_value
from placefix.semantic.nodes import argument, constant, keyword, method_of, receiver_of
from placefix.semantic.scopes import identifier
from placefix.training.batches import has_own_collate
from placefix.training.devices import XM, has_cpu_switch
from placefix.training.layers import frozen_batch_norms
from placefix.training.loops import loaders_of, step_loops
from placefix.training.operators import changes_device
from placefix.training.parameters import marks_on_parameters
from placefix.training.precision import scaler_calls
from placefix.training.program import Program
from placefix.training.replicas import replicated_files
from placefix.training.saving import holds_device_tensors, saves_of_cpu_copies, storage_queries
from placefix.training.sources import inputs_of
from placefix.training.tensors import is_module
from placefix.training.work import optimizer_steps

NAME = "hazards"
CONSEQUENCE = Consequence.CRASH

_BY_NAME = {
    "torch.nn.parallel.data_parallel": (
        "`data_parallel` needs GPUs",
        "call the module itself, and port with `--multi-device`",
    ),
    "torch.utils.checkpoint.checkpoint": (
        "PyTorch's checkpointing raises on XLA, and that of torch_xla is only reentrant",
        "pass every tensor as an argument and use `backward()`, or call the function directly",
    ),
    "torch.utils.checkpoint.checkpoint_sequential": (
        "PyTorch's checkpointing raises on XLA",
        "call `torch_xla.utils.checkpoint.checkpoint` on each segment",
    ),
    "torch.nn.utils.rnn.pad_packed_sequence": (
        "unpacking a sequence raises on XLA",
        "keep the batch padded, and mask the padding",
    ),
}


_PACKING = tuple(f"torch.nn.utils.rnn.{name}" for name in ("pack_padded_sequence", "pack_sequence"))
_SPARSE = ("torch.sparse.", "torch.sparse_", "torch.spmm", "torch.optim.SparseAdam")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    yield from _raising(program)
    yield from _changing_shapes(program)
    for step, _ in program.method_calls("step"):
        if step in optimizer_steps(program) and (step.args or step.keywords):
            reason = "a step with a closure compiles many graphs, and reduces no gradients"
            level = Consequence.WRONG if replicated_files(program) else Consequence.SLOW
            yield advice(program, step, reason, "prefer an optimizer that needs no closure", level)
    for call in program.calls("pickle.dump", "pickle.dumps"):
        if call.args and holds_device_tensors(program, call.args[0]):
            reason = "this pickle will open only where torch_xla is installed"
            way = "convert with `.cpu()` or `.item()` first"
            yield advice(program, call, reason, way, Consequence.NOTE)
    for mark in marks_on_parameters(program):
        reason = "the move to XLA makes a new parameter, which lacks this attribute or hook"
        yield advice(program, mark, reason, "set it after the move", Consequence.WRONG)
    for call, _ in scaler_calls(program):
        if method_of(call) == "is_enabled":
            reason = "the scaler is now switched off, so this is always false"
            way = "test your own setting for mixed precision"
            yield advice(program, call, reason, way, Consequence.WRONG)


def _raising(program: Program) -> Iterator[Finding]:
    for call in program.every(ast.Call):
        if found := _BY_NAME.get(program.called(call)) or _why_it_raises(program, call):
            yield advice(program, call, *found)
    for call in frozen_batch_norms(program):
        reason = "torch_xla 2.9 raises in the backward pass of a batch norm in evaluation mode"
        yield advice(program, call, reason, "use `torchvision.ops.FrozenBatchNorm2d`, or its like")
    mended = set(map(method_of, saves_of_cpu_copies(program)))
    for call in storage_queries(program):
        if identifier(program.scope_of(call)) not in mended:
            yield advice(program, call, "a tensor on XLA has no address", "ask a copy on the CPU")
    for call in program.calls("torch.nn.GRU") if has_cpu_switch(program) else ():
        reason = "torch_xla replaces `nn.GRU` with one that raises when the CPU is chosen"
        yield advice(program, call, reason, "use `torch.nn.modules.rnn.GRU`")
    for target in program.attributes("data"):
        value = assigned_value(program, target)
        if value and changes_device(program, target.value, value):
            reason = "assigning to `.data` cannot take a tensor to or from XLA, and raises"
            yield advice(program, target, reason, "use `copy_`, or move the module")


def _why_it_raises(program: Program, call: ast.Call) -> tuple[str, str] | None:
    name, method = program.called(call), method_of(call)
    if name.startswith("torch.accelerator."):
        return "`torch.accelerator` does not see XLA", "remove it, or use torch_xla's own function"
    if name in _PACKING and any((*program.calls(*RECURRENT), *program.uncalled(*RECURRENT))):
        way = "run the layer on the padded batch, and take each sequence's output at its length"
        return "a recurrent layer raises on a packed sequence on XLA", way
    is_sparse = name.startswith("torch.nn.") and constant(argument(call, None, "sparse")) is True
    if is_sparse or name.startswith(_SPARSE) or method == "to_sparse":
        return "XLA has no sparse tensors, and raises", "use dense ones, or keep this on the CPU"
    if name == f"{XM}.set_rng_state" and "torch.load" in map(
        program.called, inputs_of(program, call)
    ):
        return "this raises if the state was saved on a GPU", "skip it for those checkpoints"
    if method == "exponential_" and keyword(call, "generator"):
        return (
            "this raises on XLA when it is given a generator",
            "draw on the CPU and move the result",
        )
    if (module := receiver_of(call, "share_memory")) and is_module(program, module):
        return "only a module on the CPU can be shared", "keep the shared copy on the CPU"
    return None


def _changing_shapes(program: Program) -> Iterator[Finding]:
    way = "pad to a few fixed lengths"
    for call in program.calls(*_PACKING):
        if not _why_it_raises(program, call):
            reason = "a packed sequence has a new shape in each batch, and XLA compiles for each"
            yield advice(program, call, reason, way, Consequence.SLOW)
    for call in padded_batches(program):
        reason = "XLA compiles again for each length of a batch's longest sequence"
        yield advice(program, call, reason, "batch sequences of like length", Consequence.SLOW)
    for loop in step_loops(program):
        for loader in loaders_of(program, loop.node):
            if has_own_collate(loader) and loader.call_site.node in program:
                reason = "XLA compiles again for each batch shape that this `collate_fn` makes"
                yield advice(program, loader.call_site.node, reason, way, Consequence.SLOW)
