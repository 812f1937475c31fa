"""Reads: the expressions that wait for the device and bring a value to the host."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from placefix.interpreter.objects import Instance, Model
from placefix.interpreter.places import device_roots
from placefix.interpreter.values import Tensor, Value
from placefix.semantic.caching import remembered
from placefix.semantic.conditions import is_tested
from placefix.semantic.nodes import constant, method_of, receiver_of
from placefix.training.program import Program
from placefix.training.tensors import Number, is_host_copy, is_on_device, is_scalar, number_type

Form = Literal["number", "list", "array", "tensor", "copies", "text", "object", "truth"]
_FORMS: dict[str, Form] = {"item": "number", "tolist": "list", "numpy": "array", "cpu": "tensor"}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)


@dataclass(frozen=True)
class Read:
    node: ast.expr  # all of `loss.detach().cpu().item()`
    tensor: ast.expr  # `loss`
    # "copies": several tensors in one transfer, of which `tensor` is the first;
    # "text": a tensor is printed or formatted; "object": something that holds tensors is;
    # "truth": a tensor is the condition of a branch.
    form: Form


def _unconverted(node: ast.expr) -> ast.expr | None:
    """`x`, in `x.detach()`, `x.data`, `x.cpu()` and `x.to("cpu")`."""
    match node:
        case ast.Attribute(inner, "data") | ast.Call(ast.Attribute(inner, "detach" | "cpu"), []):
            return inner
        case ast.Call(ast.Attribute(inner, "to"), [device], []) if constant(device) == "cpu":
            return inner
    return None


def _read(program: Program, node: ast.Call) -> Read | None:
    if node.args and is_host_copy(program, node):
        return Read(node, node.args[0], "copies")
    method = "cpu" if method_of(node) == "to" and _unconverted(node) else method_of(node)
    form, tensor = _FORMS.get(method), receiver_of(node, method_of(node))
    if program.called(node) in ("builtins.float", "builtins.int") and len(node.args) == 1:
        form, tensor = "number", node.args[0]
    if not (form and tensor):
        return None
    while inner := _unconverted(tensor) or receiver_of(tensor, "numpy", "item"):
        tensor = inner
    if not is_on_device(program, tensor):
        return None
    # An array without dimensions is used as a number is.
    is_number = form in ("array", "list") and is_scalar(program, tensor)
    return Read(node, tensor, "number" if is_number else form)


def before_conversion(program: Program, read: Read) -> ast.expr:
    """`x.detach().cpu()`, in `x.detach().cpu().numpy()`: all that is still a tensor."""
    outer = (n for n in (read.tensor, *program.enclosing(read.tensor)) if isinstance(n, ast.expr))
    found = next(outer)
    for node in outer:
        found = node if _unconverted(node) is found else found
    return found


def is_within_a_read(program: Program, node: ast.AST) -> bool:
    return not reads(program).keys().isdisjoint((node, *program.enclosing(node)))


def is_shown(program: Program, node: ast.AST) -> bool:
    """Whether it is printed or formatted."""
    match parent := program.parent[node]:
        case ast.FormattedValue():
            return True
        case ast.Tuple():
            return is_shown(program, parent)
        case ast.BinOp(ast.Constant(str()), ast.Mod()):
            return True
        case ast.Call(function):
            is_showing = program.called(parent) in ("builtins.print", "builtins.str")
            return node is not function and (is_showing or method_of(parent) == "format")
    return False


def _is_a_condition(program: Program, node: ast.expr) -> bool:
    is_tensor = is_tested(program, node) and set(map(type, program.values(node))) == {Tensor}
    return is_tensor and is_on_device(program, node)


@remembered
def reads(program: Program) -> dict[ast.AST, Read]:
    found: dict[ast.AST, Read] = {}
    covered: set[ast.AST] = set()
    for call in program.every(ast.Call):
        if call not in covered and (read := _read(program, call)):
            found[call] = read
            covered.update(program.enclosing(read.tensor))
    for kind in (ast.Name, ast.Attribute, ast.BinOp, ast.Call, ast.Compare):
        for node in program.every(kind):
            assert isinstance(node, ast.expr)
            if _is_a_condition(program, node):
                found[node] = Read(node, node, "truth")
            if not is_shown(program, node):
                continue
            if is_on_device(program, node):
                found[node] = Read(node, node, "text")
            elif any(map(_holds_tensors, program.values(node))):
                found[node] = Read(node, node, "object")
    return found


def _holds_tensors(value: Value) -> bool:
    parts = (
        value.attributes.values()
        if isinstance(value, Instance) and not isinstance(value, Model)
        else ()
    )
    return any(type(part) is Tensor and device_roots(part.place) for part in parts)


def reads_in(program: Program, nodes: Iterable[ast.AST]) -> Iterator[Read]:
    return (reads(program)[node] for node in nodes if node in reads(program))


def terms(program: Program, node: ast.expr) -> list[Read] | None:
    """The reads in arithmetic that the device could do as well; None if it is anything else."""
    if read := reads(program).get(node):
        is_truncated = program.called(node) == "builtins.int"
        is_exact = not is_truncated or number_type(program, read.tensor) == "integer"
        return [read] if read.form == "number" and is_exact else None
    match node:
        case ast.BinOp(left, _, right) if _is_arithmetic(node):
            first, second = terms(program, left), terms(program, right)
            return None if first is None or second is None else first + second
        case ast.UnaryOp(ast.USub(), operand):
            return terms(program, operand)
    is_plain = not any(reads_in(program, program.within(node))) and not is_on_device(program, node)
    return [] if is_plain and not isinstance(node, ast.List | ast.JoinedStr) else None


def around(program: Program, node: ast.expr) -> ast.expr:
    """The largest arithmetic expression that `node` is a term of."""
    parent = program.parent[node]
    is_negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub)
    if isinstance(parent, ast.expr) and (_is_arithmetic(parent) or is_negated):
        return around(program, parent)
    return node


def operand_for_the_device(program: Program, node: ast.expr) -> ast.expr | None:
    """`n + 1`, in `loss / (n + 1)`: arithmetic on this number that then meets a device tensor."""
    while isinstance(parent := program.parent[node], ast.BinOp) and _is_arithmetic(parent):
        if is_on_device(program, parent.right if parent.left is node else parent.left):
            return node
        node = parent
    match parent:
        case ast.AugAssign(ast.Subscript(tensor), operator) if isinstance(operator, _ARITHMETIC):
            return node if is_on_device(program, tensor) else None
    return None


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(_, ast.Pow(), ast.Constant(int() | float() as exponent)):
            return exponent > 0
    return isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC)


def type_of(program: Program, node: ast.expr) -> Number | None:
    """The type of arithmetic on reads, as Python computes it."""
    if any(
        program.called(n) == "builtins.float" for n in program.within(node) if n in reads(program)
    ):
        return "float"
    if program.called(node) == "builtins.int":
        return "integer"
    return number_type(program, node)


def is_plain(read: Read) -> bool:
    """Whether it takes a tensor as it is, so that after a sync it is only a transfer."""
    return read.form == "copies" or isinstance(read.tensor, ast.Name | ast.Attribute)
