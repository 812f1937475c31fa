"""Report operators that XLA runs on the CPU, or compiles for often."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, keyword
from placefix.torchapi import operations
from placefix.training.operators import checks_its_mask, loops_over_items, masked_indexing
from placefix.training.program import Program
from placefix.training.tensors import is_on_device, operation

NAME = "slow-operators"
CONSEQUENCE = Consequence.SLOW

_SHAPE = "its shape depends on the data, so XLA leaves the device in mid-step"
_MASK = "keep the shape fixed: use `torch.where`, or multiply by the mask"
_FALLBACKS = {"median", "rfft", "grid_sample", "huber_loss"}
_OTHER = "use another operator if this runs at every step"


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.every(ast.Call):
        if found := _of_torch(program, call) or _on_the_device(program, call):
            yield advice(program, call, *found)
        elif checks_its_mask(program, call):
            reason = "this reads from the device at each call, to see whether the mask is causal"
            yield advice(program, call, reason, "pass `is_causal`, or a decoder's `tgt_is_causal`")
    for loop in loops_over_items(program):
        reason = "this goes through a tensor item by item, and each look at one is a graph"
        yield advice(program, loop, reason, "use tensor operations, or copy it to the CPU first")
    for node in masked_indexing(program):
        yield advice(program, node, f"indexing with a mask: {_SHAPE}", _MASK)


def _of_torch(program: Program, call: ast.Call) -> tuple[str, str] | None:
    """The reason and the advice for a function or a layer, wherever it runs."""
    name = operation(program, call)[0] if program.called(call).startswith("torch.") else ""
    if name == "HuberLoss":
        return _fallback(name)
    if name and constant(argument(call, None, "mode")) == "bicubic":
        return _fallback("bicubic")
    if (
        name
        and keyword(call, "generator")
        and keyword(call, "device")
        and is_on_device(program, call)
    ):
        reason = "XLA draws from a generator on the CPU, and copies the result"
        return reason, "drop `generator`, and seed the device"
    return None


def _on_the_device(program: Program, call: ast.Call) -> tuple[str, str] | None:
    """The reason and the advice for an operation on a device tensor."""
    name, operands = operation(program, call)
    if not operands or not is_on_device(program, operands[0]):
        return None
    if operations.operation(name).has_dynamic_shape or (name == "where" and len(operands) == 1):
        return f"`{name}`: {_SHAPE}", _MASK
    if name == "one_hot" and len(operands) == 1:
        return "`one_hot` reads the largest label from the device", "pass `num_classes`"
    return _fallback(name) if name in _FALLBACKS else None


def _fallback(name: str) -> tuple[str, str]:
    return f"XLA has no `{name}` and falls back to the CPU", _OTHER
