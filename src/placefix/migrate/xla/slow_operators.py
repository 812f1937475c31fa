"""Report operators that XLA runs on the CPU, compiles for often, or gets wrong."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Tensor, Unknown
from placefix.migrate.common.draft import advice
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.nodes import argument, constant, keyword, method_of
from placefix.training.loops import loop_around, step_loop
from placefix.training.program import Program
from placefix.training.tensors import is_on_device, operation
from placefix.training.variables import definitions

NAME = "slow-operators"
CONSEQUENCE = Consequence.SLOW

_SHAPE = "its shape depends on the data, so XLA leaves the device in mid-step"
_MASK = "keep the shape fixed: use `torch.where`, or multiply by the mask"
_DYNAMIC = {"nonzero", "masked_select", "unique", "unique_consecutive", "bincount", "argwhere"}
_FALLBACKS = {"median", "rfft", "grid_sample", "huber_loss", "HuberLoss"}
_MASKS = {
    "torch.nn.Transformer": (3, "tgt_mask"),
    "torch.nn.TransformerDecoder": (2, "tgt_mask"),
    "torch.nn.TransformerEncoder": (1, "mask"),
}
_WRONG = {"elu", "selu", "celu"}


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for call in program.every(ast.Call):
        name, operands = operation(program, call)
        mode, inplace = keyword(call, "mode"), keyword(call, "inplace")
        is_torch = program.called(call).startswith("torch.")
        if is_torch and name.lower() in _WRONG:
            if not (name.lower() == "elu" and inplace and constant(inplace.value) is True):
                way = "pass `inplace=True`" if name.lower() == "elu" else "use another activation"
                yield advice(program, call, f"torch_xla 2.9 gives `{name}` wrong gradients", way)
        elif is_torch and (name == "HuberLoss" or (mode and constant(mode.value) == "bicubic")):
            yield _fallback(program, call, "bicubic" if mode else name)
        elif is_torch and name == "GRU":
            reason = "torch_xla replaces `nn.GRU` with one that refuses CPU tensors and packing"
            yield advice(program, call, reason, "feed it padded tensors on the device")
        elif is_torch and keyword(call, "generator") and keyword(call, "device"):
            reason = "XLA draws from a generator on the CPU, and copies the result"
            if is_on_device(program, call):
                yield advice(program, call, reason, "drop `generator`, and seed the device")
        elif _checks_its_mask(program, call):
            reason = "this reads from the device at each call, to see whether the mask is causal"
            yield advice(program, call, reason, "pass `is_causal`, or a decoder's `tgt_is_causal`")
        elif not operands or not is_on_device(program, operands[0]):
            continue
        elif name == "Categorical" and not keyword(call, "validate_args"):
            reason = "`Categorical` reads from the device to check its arguments"
            yield advice(program, call, reason, "pass `validate_args=False`")
        elif name in _DYNAMIC or (is_torch and name == "where" and len(operands) == 1):
            yield advice(program, call, f"`{name}`: {_SHAPE}", _MASK)
        elif name in _FALLBACKS:
            yield _fallback(program, call, name)
        elif name == "one_hot" and len(operands) == 1:
            reason = "`one_hot` reads the largest label from the device"
            yield advice(program, call, reason, "pass `num_classes`")
    for loop in program.every(ast.For):
        is_spread = program.called(loop.iter) in ("builtins.zip", "builtins.enumerate")
        sources = getattr(loop.iter, "args", []) if is_spread else [loop.iter]
        tensors = (s for s in sources if set(map(type, program.values(s))) <= {Tensor, Unknown})
        if not any(is_on_device(program, tensor) for tensor in tensors) or step_loop(program, loop):
            continue
        looks = any(method_of(node) == "item" for node in ast.walk(loop))
        if looks or loop_around(program, loop):
            reason = "this goes through a tensor item by item, and each look at one is a graph"
            yield advice(
                program, loop, reason, "use tensor operations, or copy it to the CPU first"
            )
    for node in program.every(ast.Subscript):
        if _is_mask(program, node.slice) and is_on_device(program, node.value):
            yield advice(program, node, f"indexing with a mask: {_SHAPE}", _MASK)


def _fallback(program: Program, call: ast.Call, name: str) -> Finding:
    reason = f"XLA has no `{name}` and falls back to the CPU"
    return advice(program, call, reason, "use another operator if this runs at every step")


def _checks_its_mask(program: Program, call: ast.Call) -> bool:
    kinds = program.kinds(call.func)
    match call.func, program.class_of(call):
        case ast.Attribute(ast.Name("self"), "encoder" | "decoder" as part), ast.ClassDef(_, bases):
            if "torch.nn.Transformer" in map(program.name_of, bases):
                kinds = kinds or {f"torch.nn.Transformer{part.title()}"}
    masks = (argument(call, *_MASKS[kind]) for kind in kinds if kind in _MASKS)
    is_told = any((option.arg or "").endswith("is_causal") for option in call.keywords)
    return any(masks) and not is_told


def _is_mask(program: Program, node: ast.expr, depth: int = 0) -> bool:
    if isinstance(node, ast.Compare):
        return is_on_device(program, node)
    if operation(program, node)[0] in ("bool", "eq", "ne", "gt", "ge", "lt", "le", "isnan"):
        return True
    match node:
        case ast.UnaryOp(ast.Invert(), inner) | ast.BinOp(inner, ast.BitAnd() | ast.BitOr()):
            sources = [inner]
        case ast.Tuple(parts):
            sources = parts
        case _:
            sources = definitions(program, node) or []
    return depth < 6 and any(_is_mask(program, source, depth + 1) for source in sources)
