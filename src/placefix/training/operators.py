"""Operations that make a lazy device stop in mid-step to look at a value."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.values import Plain, Tensor, Unknown
from placefix.semantic.nodes import argument, constant, keyword, method_of, same_code
from placefix.semantic.scopes import is_receiver
from placefix.semantic.search import reachable
from placefix.torchapi import operations
from placefix.torchapi.distributions import PARAMETERS_OF_DISTRIBUTIONS
from placefix.torchapi.operation import DType, Returns
from placefix.training.devices import files_with_a_device, is_device, moved_to
from placefix.training.loops import loop_around, step_loop
from placefix.training.program import Program
from placefix.training.tensors import is_forward, is_on_device, operation
from placefix.training.variables import definitions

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
        record = operations.operation(operation(program, node)[0])
        return is_operator or (record.dtype, record.returns) == (DType.BOOL, Returns.TENSOR)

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


def masked_assignments(program: Program) -> Iterator[tuple[ast.Assign, ast.Subscript]]:
    """Each `x[x < limit] = number`, and its target. The mask is sure to have the shape of `x`."""
    for target in masked_indexing(program):
        if Plain in map(type, program.values(target.value)):
            continue  # an array, for another caller
        match program.parent[target], target:
            case (
                ast.Assign([only], value) as statement,
                ast.Subscript(ast.Name() as tensor, ast.Compare(left, _, [right])),
            ) if only is target and _is_number(program, value):
                if same_code(left, tensor) or same_code(right, tensor):
                    yield statement, target


def _is_number(program: Program, node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp):
        return _is_number(program, node.operand)
    is_infinite = program.name_of(node) in ("math.inf", "numpy.inf", "torch.inf")
    is_literal = type(constant(node)) in (int, float)
    return is_literal or is_infinite or program.called(node) == "builtins.float"


def distributions(program: Program) -> Iterator[ast.Call]:
    """Where a distribution is made from what a model or the device has computed."""

    def sources(node: ast.expr) -> list[ast.expr]:
        return definitions(program, node) or operation(program, node)[1][:1]

    for call in program.every(ast.Call):
        package, _, name = program.called(call).rpartition(".")
        if package.startswith("torch.distributions") and name in PARAMETERS_OF_DISTRIBUTIONS:
            given = [*call.args, *(option.value for option in call.keywords)]
            computed = (is_forward(program, node) for node in reachable(given, sources))
            is_placed = program.file_of(call) in files_with_a_device(program)
            if any(is_on_device(program, node) for node in given) or (is_placed and any(computed)):
                yield call


def checked_distributions(program: Program) -> Iterator[ast.Call]:
    """Those that check their arguments by default, and not because the program asks for it."""
    if not program.attributes("set_default_validate_args"):
        for call in distributions(program):
            options = {option.arg for option in call.keywords}
            if len(call.args) <= 2 and options.isdisjoint({"validate_args", None}):
                yield call


def changes_device(program: Program, tensor: ast.expr, data: ast.expr) -> bool:
    """Whether `tensor.data = data` moves the tensor: `p.data = p.data.to(device)`."""
    device = moved_to(data)
    is_move = method_of(data) == "cpu" or bool(device and is_device(program, device))
    return is_move and any(same_code(tensor, part) for part in program.within(data))
