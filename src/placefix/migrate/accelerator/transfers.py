"""Pin memory and copy without blocking only on CUDA.

Pinning raises on the CPU and on some releases for MPS, where a copy that does not block can also
read memory that has already been freed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.folding import operand
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import constant, method_of
from placefix.training.backends import cuda_checks, is_availability, runs_only_on_cuda
from placefix.training.program import Program

NAME = "transfers"
CONSEQUENCE = Consequence.WRONG

_ON_CUDA = "torch.cuda.is_available()"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call, tensor in program.method_calls("pin_memory"):
        if not (call.args or program.callees(call) or runs_only_on_cuda(program, call)):
            draft = Draft(program, spelling, call)
            draft.keep(call, tensor, draft.spell("pinned("), ")")
            yield draft.finding("pinning can raise without CUDA", "pin only on CUDA")
    for option in program.every(ast.keyword):
        if _is_for_a_tensor(program, option) and _may_hold_elsewhere(program, option.value):
            draft, value = Draft(program, spelling, option), option.value
            if is_availability(program, value):
                draft.replace(value, draft.spell(_ON_CUDA))
            else:
                draft.replace(value, draft.spell("{} and " + _ON_CUDA, operand(program, value)))
            yield draft.finding(f"`{option.arg}` is not safe on MPS", "use it only on CUDA")


def _is_for_a_tensor(program: Program, option: ast.keyword) -> bool:
    """A `DataLoader` itself does without pinning where it cannot."""
    call = program.parent[option]
    if option.arg == "pin_memory":
        return program.called(call).rpartition(".")[0] == "torch"
    is_copy = option.arg == "non_blocking" and method_of(call) in ("to", "copy_", "type")
    return is_copy and not program.callees(call)


def _may_hold_elsewhere(program: Program, value: ast.expr) -> bool:
    parts = set(program.within(value))
    is_off = isinstance(value, ast.Constant) and not value.value
    is_decided = "mps" in map(constant, parts) or any(c.node in parts for c in cuda_checks(program))
    return not (is_off or is_decided or runs_only_on_cuda(program, value))
