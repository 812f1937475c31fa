"""Report what XLA runs differently, and only the author can decide about."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, method_of
from placefix.training.batches import has_own_collate
from placefix.training.loops import loaders_of, step_loops
from placefix.training.precision import scaler_calls
from placefix.training.program import Program
from placefix.training.saving import holds_device_tensors
from placefix.training.work import optimizer_steps

NAME = "hazards"
CONSEQUENCE = Consequence.CRASH

_BY_NAME = {
    "torch.nn.parallel.data_parallel": (
        "`data_parallel` needs GPUs",
        "call the module itself, and port with `--multi-device`",
    ),
    "torch.utils.checkpoint.checkpoint": (
        "PyTorch's checkpointing raises on XLA, and that of torch_xla takes no keywords",
        "call `torch_xla.utils.checkpoint.checkpoint` with positional arguments",
    ),
    "torch.utils.checkpoint.checkpoint_sequential": (
        "PyTorch's checkpointing raises on XLA",
        "call `torch_xla.utils.checkpoint.checkpoint` on each segment",
    ),
    "torch.nn.utils.rnn.pack_padded_sequence": (
        "a packed sequence has a new shape in each batch, and XLA compiles for each shape",
        "pad to a few fixed lengths, and mask the padding",
    ),
}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.calls(*_BY_NAME):
        yield advice(program, call, *_BY_NAME[program.called(call)])
    for call in program.every(ast.Call):
        if program.called(call).startswith("torch.accelerator."):
            reason = "`torch.accelerator` does not see XLA"
            yield advice(program, call, reason, "remove it, or use torch_xla's own function")
    for step, _ in program.method_calls("step"):
        if step in optimizer_steps(program) and (step.args or step.keywords):
            reason = "a step with a closure compiles many graphs, and reduces no gradients"
            yield advice(program, step, reason, "prefer an optimizer that needs no closure")
    for call in program.calls("torch.Generator"):
        given = [*call.args, *(option.value for option in call.keywords)]
        if given and constant(given[0]) != "cpu":
            reason = "XLA has no generators of its own"
            yield advice(program, call, reason, "draw on the CPU and move the result")
    for call in program.calls("pickle.dump", "pickle.dumps"):
        if call.args and holds_device_tensors(program, call.args[0]):
            reason = "this pickle will open only where torch_xla is installed"
            yield advice(program, call, reason, "convert with `.cpu()` or `.item()` first")
    for loop in step_loops(program):
        for loader in loaders_of(program, loop.node):
            if has_own_collate(loader) and loader.call_site.node in program:
                reason = "XLA compiles again for each batch shape that this `collate_fn` makes"
                yield advice(program, loader.call_site.node, reason, "pad to a few fixed lengths")
    for call, _ in scaler_calls(program):
        if method_of(call) == "is_enabled":
            reason = "the scaler is now switched off, so this is always false"
            yield advice(program, call, reason, "test your own setting for mixed precision")
