"""Operations that make a lazy device stop in mid-step to look at a value."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Tensor, Unknown
from placefix.semantic.nodes import argument, keyword, method_of
from placefix.semantic.scopes import is_receiver
from placefix.semantic.search import reachable
from placefix.training.loops import loop_around, step_loop
from placefix.training.program import Program
from placefix.training.tensors import is_on_device, operation
from placefix.training.variables import definitions

_COMPARISONS = ("bool", "eq", "ne", "gt", "ge", "lt", "le", "isnan")
_MASK_ARGUMENTS = {
    "torch.nn.Transformer": (3, "tgt_mask"),
    "torch.nn.TransformerDecoder": (2, "tgt_mask"),
    "torch.nn.TransformerEncoder": (1, "mask"),
}


def masked_indexing(program: Program) -> Iterator[ast.Subscript]:
    """`x[x > 0]`, on the device."""

    def operands(node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.UnaryOp(ast.Invert(), inner) | ast.BinOp(inner, ast.BitAnd() | ast.BitOr()):
                return [inner]
            case ast.Tuple(parts):
                return parts
        return definitions(program, node) or []

    def compares(node: ast.expr) -> bool:
        is_operator = isinstance(node, ast.Compare) and is_on_device(program, node)
        return is_operator or operation(program, node)[0] in _COMPARISONS

    for node in program.every(ast.Subscript):
        is_masked = any(map(compares, reachable([node.slice], operands)))
        if is_masked and is_on_device(program, node.value):
            yield node


def loops_over_items(program: Program) -> Iterator[ast.For]:
    """`for row in tensor`, if it reads the rows or is part of a step."""
    for loop in program.every(ast.For):
        match loop.iter:
            case ast.Call(function, sources) if program.name_of(function) in (
                "builtins.zip",
                "builtins.enumerate",
            ):
                pass
            case source:
                sources = [source]
        tensors = (s for s in sources if set(map(type, program.values(s))) <= {Tensor, Unknown})
        if any(is_on_device(program, t) for t in tensors) and not step_loop(program, loop):
            reads_items = "item" in map(method_of, program.within(loop, ast.Call))
            if reads_items or loop_around(program, loop):
                yield loop


def checks_its_mask(program: Program, call: ast.Call) -> bool:
    """Whether it calls a transformer that compares its mask with a causal one."""
    kinds = program.kinds(call.func)
    match call.func, program.class_of(call):
        case ast.Attribute(owner, "encoder" | "decoder" as part), ast.ClassDef(_, bases):
            is_subclass = "torch.nn.Transformer" in map(program.name_of, bases)
            if is_subclass and is_receiver(program, owner):
                kinds = kinds or {f"torch.nn.Transformer{part.title()}"}
    masks = (argument(call, *_MASK_ARGUMENTS[kind]) for kind in kinds if kind in _MASK_ARGUMENTS)
    return any(masks) and not (keyword(call, "is_causal") or keyword(call, "tgt_is_causal"))
