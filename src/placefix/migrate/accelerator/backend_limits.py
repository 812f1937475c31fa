"""Report what runs on CUDA, but fails or differs on another accelerator."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import method_of
from placefix.training.backends import runs_only_on_cuda
from placefix.training.cuda_code import is_memory_counter
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program
from placefix.training.replicas import AVERAGE

NAME = "backend-limits"
CONSEQUENCE = Consequence.NOTE

_DOUBLES = ("torch.float64", "torch.double", "torch.DoubleTensor", "torch.complex128")
_OTHER_CHECKS = ("torch.backends.mps.is_available", "torch.xpu.is_available")


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    doubles: list[ast.expr] = [*program.uncalled(*_DOUBLES), *program.calls(*_DOUBLES)]
    doubles += (call for call, on in program.method_calls("double") if method_of(on) != "cpu")
    for node in doubles:
        is_compared = isinstance(program.parent[node], ast.Compare)
        is_placed = program.file_of(node) in files_with_a_device(program)
        if is_placed and not is_compared and not runs_only_on_cuda(program, node):
            help = "use float32, or keep this on the CPU"
            yield advice(program, node, "MPS has no float64", help, Consequence.CRASH)
    for call in program.calls_where(is_memory_counter):
        if not runs_only_on_cuda(program, call):
            help = "the `torch.accelerator` counters need PyTorch 2.9, and raise on its MPS"
            yield advice(program, call, "this counts only CUDA's memory, and is 0 elsewhere", help)
    for call in program.calls("torch.cuda.get_device_properties", "torch.cuda.mem_get_info"):
        if isinstance(program.parent[call], ast.IfExp):
            help = "check what depends on it: elsewhere the memory's size is NaN"
            yield advice(program, call, "only CUDA gives these figures", help, Consequence.WRONG)
    if not program.calls("torch.manual_seed", "torch.random.manual_seed"):
        for call in program.calls("torch.cuda.manual_seed", "torch.cuda.manual_seed_all"):
            help = "`torch.manual_seed` seeds them all"
            yield advice(program, call, "this seeds only CUDA", help, Consequence.WRONG)
    for average in program.uncalled(AVERAGE):
        if not runs_only_on_cuda(program, average):
            reason = "not every back end and release has `ReduceOp.AVG`"
            yield advice(program, average, reason, "take the sum, and divide it", Consequence.CRASH)
    generic = set(map(program.file_of, program.calls("torch.accelerator.is_available")))
    for call in program.calls(*_OTHER_CHECKS):
        if program.file_of(call) in generic:
            reason = "the branch for any accelerator now covers this back end too"
            help = "remove its own branch and switch, or test it first"
            yield advice(program, call, reason, help)
