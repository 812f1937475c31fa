"""What can be shown about a tensor expression: its device, its type, whether it is a scalar."""

from __future__ import annotations

import ast
import re
from typing import Literal

from placefix.interpreter.objects import Instance, Model
from placefix.interpreter.places import device_roots, is_chosen
from placefix.interpreter.values import (
    WEIGHT,
    WEIGHTS,
    Distribution,
    Placed,
    Tensor,
    Unknown,
    Value,
)
from placefix.model.changes import FunctionNode
from placefix.semantic.caching import inferred, remembered
from placefix.semantic.flow import assigned_to, assigned_value, reaching, returned
from placefix.semantic.nodes import attribute_name, constant, keyword, method_of, receiver_of
from placefix.semantic.scopes import is_receiver, loads, stores
from placefix.semantic.search import reachable
from placefix.torchapi import operations
from placefix.torchapi.operation import DType, Placement, Rank, Returns, Storage
from placefix.training.devices import XM, moved_to
from placefix.training.lookups import looked_up
from placefix.training.program import Program
from placefix.training.variables import definitions, ingredients, receiving, unpacked_from

Number = Literal["integer", "float"]

_COPY_ALL = f"{XM}._maybe_convert_to_cpu"  # torch_xla has no public name for this
_PYTHON_VALUES = (Returns.NUMBER, Returns.SHAPE, Returns.LIST, Returns.OTHER)
_WITH_INDICES = (Returns.VALUES_AND_INDICES, Returns.VALUES_AND_INDICES_ALONG_DIM)
INHERITED = (DType.SAME, DType.SUMMED, DType.PROMOTED)
_DTYPE = re.compile(
    r"\.((?P<float>b?float|double|half)|u?int|long|short|byte|bool)\d*(Tensor)?$", re.IGNORECASE
)
_CLIP = "clip_grad_norm_"  # changes the gradients in place, but returns a new tensor


def operation(program: Program, node: ast.expr) -> tuple[str, list[ast.expr]]:
    """The name and the operands of `x.name(...)` or `torch.name(x, ...)`."""
    if not isinstance(node, ast.Call) or program.callees(node):
        return "", []
    given = [*node.args, *(option.value for option in node.keywords)]
    if program.called(node).startswith("torch."):
        return program.called(node).rpartition(".")[2], given
    receiver = receiver_of(node, method_of(node))
    return (method_of(node), [receiver, *given]) if receiver else ("", [])


def those_on_device(program: Program, *operands: ast.expr) -> list[ast.expr]:
    return [operand for operand in operands if is_on_device(program, operand)]


@inferred(unknown=False)
def is_on_device(program: Program, node: ast.expr) -> bool:
    """Whether the expression is a tensor on the accelerator, in some context."""
    values = program.values(node)
    if any(map(_is_device_tensor, values)):
        return True
    if not any(isinstance(value, Unknown | Tensor | Distribution) for value in values):
        return False
    if any(type(value) is Tensor and value.place for value in values):
        return False
    if is_host_copy(program, node):
        return False
    # Beyond what the interpreter proves: unseen code leaves its result where its inputs are.
    name = attribute_name(node) or operation(program, node)[0]
    record = operations.operation(name)
    if name == "shape" or record.placement is Placement.HOST or record.returns in _PYTHON_VALUES:
        return False
    if moved_to(node) or is_backpropagated(program, node):
        return True
    match node:
        case ast.Name():
            sources = ingredients(program, node) or []
        case ast.Call() | ast.Subscript() if not is_forward(program, node) and (
            known := definitions(program, node)
        ):
            sources = known
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.UnaryOp(_, inner):
            sources = [inner]
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            sources = [left, right]
        case ast.Call(function, given, options) if program.name_of(function).startswith("torch."):
            sources = [*given, *(option.value for option in options)]
        case ast.Call() if functions := looked_up(program, node):
            sources = [result for f in functions for result in returned(program, f) if result]
        case ast.Call(ast.Attribute(owner), given) if is_forward(program, node) or (
            is_receiver(program, owner) and assigned_to(program, node) and not program.callees(node)
        ):
            sources = given
        case ast.Call(ast.Attribute(receiver)) if not program.called(node):
            sources = [receiver]
        case ast.Call(_, given) if not program.called(node):
            sources = given
        case _:
            sources = []
    return any(is_on_device(program, source) for source in sources)


def _is_device_tensor(value: Value) -> bool:
    if isinstance(value, Unknown):
        return value.is_output and is_chosen(value.place)
    return isinstance(value, Tensor) and bool(device_roots(value.place))


@remembered
def is_backpropagated(program: Program, node: ast.expr) -> bool:

    def passed_on(use: ast.Name) -> list[ast.Name]:
        return [inner for given in receiving(program, use) for inner in loads(program, given)]

    uses = reachable(loads(program, node) if isinstance(node, ast.Name) else [], passed_on)
    users = (program.parent[use] for use in uses)  # `it.backward()`, or `accelerator.backward(it)`
    return any("backward" in (attribute_name(user), method_of(user)) for user in users)


def is_loss(program: Program, node: ast.expr) -> bool:
    """Whether it is a call of one of PyTorch's losses that reduces to one number."""
    if not isinstance(node, ast.Call):
        return False
    calls = [node]
    for value in program.values(node.func):
        if isinstance(value, Instance) and value.call_site and value.kind.endswith("Loss"):
            calls.append(value.call_site.node)
    name = program.called(node)
    is_listed = operations.operation(name.rpartition(".")[2]).rank is Rank.LOSS
    if len(calls) == 1 and not (name.startswith("torch.") and (is_listed or name.endswith("loss"))):
        return False
    options = (keyword(call, "reduction") or keyword(call, "reduce") for call in calls)
    return all(constant(o.value) in ("mean", "sum", "batchmean") for o in options if o)


def is_scalar(program: Program, node: ast.expr) -> bool:
    """Whether it has no dimensions; `.item()` also accepts a tensor of shape [1]."""
    return {value.rank for value in program.values(node) if isinstance(value, Placed)} == {0}


@inferred(unknown=None)
def number_type(program: Program, node: ast.expr) -> Number | None:
    """What kind of Python number `.item()` would give."""
    name, operands = operation(program, node)
    dtype = operations.operation(name).dtype
    if named := _named_type(program, operands[1:]):
        return named
    if dtype in (DType.BOOL, DType.INTEGER) or is_position(program, node):
        return "integer"
    if isinstance(node, ast.Compare) or program.called(node) == "builtins.len":
        return "integer"
    if dtype is DType.FLOAT or name == _CLIP:
        return "float"
    if is_loss(program, node) or is_backpropagated(program, node):
        return "float"
    match node:
        case ast.Constant(value):
            return "float" if isinstance(value, float) else "integer"
        case ast.BinOp(_, ast.Div()):
            return "float"
        case ast.BinOp(left, _, right):
            sources, dtype = [left, right], DType.PROMOTED
        case ast.UnaryOp(_, inner) | ast.Attribute(inner, "data") | ast.Subscript(inner):
            sources = [inner]
        case ast.Attribute(_, "shape"):
            return "integer"
        case _ if dtype in INHERITED:
            sources = operands if dtype is DType.PROMOTED else operands[:1]
        case _ if is_forward(program, node) and not program.callees(node):
            return "float"
        case _:
            sources = definitions(program, node) or []
    found = {number_type(program, source) for source in sources}
    if "float" in found and (dtype is DType.PROMOTED or len(found) == 1):
        return "float"
    return "integer" if found == {"integer"} else None


def _named_type(program: Program, arguments: list[ast.expr]) -> Number | None:
    """The type that a call asks for, as in `x.to(torch.long)` or `x.type(torch.FloatTensor)`."""
    names = (name for name in map(program.name_of, arguments) if name.startswith("torch."))
    found = next(filter(None, map(_DTYPE.search, names)), None)
    return found and ("float" if found["float"] else "integer")


def is_position(program: Program, node: ast.expr) -> bool:
    """Whether it is the indices that `max` and its like return beside the values."""
    match node:
        case ast.Subscript(pair, ast.Constant(1)) | ast.Attribute(pair, "indices"):
            return _returns_indices(program, pair)
        case ast.Name() if bindings := reaching(program, node):
            return all(_is_second_of_a_search(program, store) for store in bindings)
    return False


def _is_second_of_a_search(program: Program, store: ast.Name) -> bool:
    match program.statement_of(store):
        case ast.Assign([ast.Tuple([_, second])], pair) if second is store:
            return _returns_indices(program, pair)
    return False


def _returns_indices(program: Program, call: ast.expr) -> bool:
    return operations.operation(operation(program, call)[0]).returns in _WITH_INDICES


def is_from_a_batch(program: Program, name: ast.Name) -> bool:
    targets = [outer.target for outer in program.enclosing(name) if isinstance(outer, ast.For)]
    return any(program.is_within(s, target) for s in stores(program, name) for target in targets)


def is_parameter(program: Program, node: ast.expr) -> bool:
    """Whether it may be one, by its value or by what a module stores under that attribute."""
    is_held = isinstance(node, ast.Attribute) and is_module(program, node.value)
    same = program.attributes(attribute_name(node)) if is_held else []
    stored = (assigned_value(program, other) for other in same)
    values = (value for one in (node, *stored) if one for value in program.values(one))
    return any(v in WEIGHTS or (isinstance(v, Tensor) and v.is_parameter) for v in values)


def is_module(program: Program, node: ast.expr) -> bool:
    return any(
        (isinstance(v, Model) or (isinstance(v, Unknown) and v.is_module))
        for v in program.values(node)
    )


def is_forward(program: Program, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and is_module(program, node.func)


def is_without_grad(program: Program, node: ast.AST) -> bool:
    blocks = (outer for outer in program.enclosing(node) if isinstance(outer, ast.With))
    contexts = [item.context_expr for block in blocks for item in block.items]
    if isinstance(function := program.scope_of(node), FunctionNode):
        contexts += function.decorator_list
    names = (program.called(context) or program.name_of(context) for context in contexts)
    return any(name in ("torch.no_grad", "torch.inference_mode") for name in names)


@inferred(unknown=True)
def may_have_graph(program: Program, node: ast.expr) -> bool:
    name, operands = operation(program, node)
    if isinstance(node, ast.Call) and keyword(node, "requires_grad"):
        return True
    if name in ("zeros", "full") or operations.operation(name).cuts_graph:
        return False
    if is_without_grad(program, node) or number_type(program, node) == "integer":
        return False
    match node:
        case ast.BinOp(left, _, right):
            sources: list[ast.expr] | None = those_on_device(program, left, right)
        case ast.Name():
            sources = ingredients(program, node)
        case _ if name and not is_forward(program, node):
            sources = those_on_device(program, *operands)
        case _:
            sources = definitions(program, node)
    return not sources or any(may_have_graph(program, source) for source in sources)


@inferred(unknown=False)
def is_fresh(program: Program, node: ast.expr) -> bool:
    """Whether it is a result that nothing changes later, unlike a weight or a sum kept in place."""
    name, operands = operation(program, node)
    record = operations.operation(name)
    match node:
        case ast.Subscript(whole) | ast.Attribute(whole, "data" | "values" | "T"):
            sources = [whole]
        case ast.Attribute(owner, field):  # `outputs.loss`, but not `layer.bias` or `self.total`
            if field in ("grad", "weight", "bias") or any(
                isinstance(v, Instance) for v in program.values(owner)
            ):
                return False
            sources = [owner]
        case ast.Name():
            if _is_changed_in_place(program, node):
                return False
            sources = definitions(program, node) or unpacked_from(program, node)
            if not sources:
                return is_from_a_batch(program, node) and WEIGHT not in program.values(node)
        case ast.Tuple(sources) | ast.Dict(_, sources):
            pass
        case ast.Call() if name == _CLIP or record.placement is Placement.HOST:
            return True
        case ast.Call() if record.in_place or name == "Parameter" or keyword(node, "requires_grad"):
            return False
        case _ if record.storage in (Storage.VIEW, Storage.MAY_SHARE):
            sources = operands[:1]
        case _:
            sources = definitions(program, node) or []
    return all(is_fresh(program, source) for source in sources)


def _is_changed_in_place(program: Program, name: ast.Name) -> bool:
    """`total += x` or `total.add_(x)`, anywhere."""
    return any(type(program.parent[s]) is ast.AugAssign for s in stores(program, name)) or any(
        attribute_name(program.parent[use]).endswith("_") for use in loads(program, name)
    )


def is_small(program: Program, tensor: ast.expr) -> bool:
    """Whether it is a scalar, or one label for each sample."""
    is_labels = operation(program, tensor)[0] == "argmax" or is_position(program, tensor)
    return is_labels or is_scalar(program, tensor) or is_backpropagated(program, tensor)


def is_host_copy(program: Program, node: ast.expr) -> bool:
    """Whether it copies several tensors to the CPU at once, or is one of those copies."""
    if isinstance(node, ast.Name):
        sources = unpacked_from(program, node)
        return bool(sources) and all(
            isinstance(source, ast.Call) and is_host_copy(program, source) for source in sources
        )
    results = definitions(program, node) if isinstance(node, ast.Call) else None
    return any(program.called(result) == _COPY_ALL for result in results or ())
