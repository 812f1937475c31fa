"""What can be shown about a tensor expression: its device, its type, whether it is a scalar."""

from __future__ import annotations

import ast
from typing import Literal

from placefix.interpreter.places import device_roots
from placefix.interpreter.values import WEIGHT, Instance, Tensor, Unknown
from placefix.semantic.caching import inferred, remembered
from placefix.semantic.flow import reaching
from placefix.semantic.nodes import keyword, method_of, receiver_of
from placefix.semantic.scopes import loads, mentions
from placefix.training.devices import moved_to
from placefix.training.program import Program
from placefix.training.variables import definitions, ingredients

Number = Literal["integer", "float"]

_LEAVE_THE_DEVICE = {"cpu", "numpy", "item", "tolist", "size", "dim", "numel", "shape", "device"}
_REDUCTIONS = {"sum", "mean", "max", "min", "norm", "std", "var", "prod", "argmax", "argmin"}
_REDUCTIONS |= {"count_nonzero", "any", "all"}
_GIVE_INTEGERS = {"eq", "ne", "lt", "le", "gt", "ge", "long", "int", "bool", "argmax", "argmin"}
_GIVE_INTEGERS |= {"count_nonzero", "any", "all", "isnan", "logical_and", "logical_or", "argsort"}
_GIVE_FLOATS = {"float", "double", "mean", "norm", "std", "var", "exp", "log", "log10", "sqrt"}
_GIVE_FLOATS |= {"softmax", "log_softmax", "sigmoid", "tanh", "clip_grad_norm_", "div"}
_GIVE_POSITIONS = ("max", "min", "topk", "sort")
_KEEP_THE_SHAPE = {"detach", "clone", "cpu", "abs", "float", "long", "exp", "log", "sqrt", "to"}
_KEEP_THE_TYPE = {"detach", "clone", "cpu", "abs", "sum", "view", "reshape", "flatten", "squeeze"}
_KEEP_THE_TYPE |= {
    "unsqueeze",
    "max",
    "min",
    "pow",
    "square",
    "t",
    "contiguous",
    "view_as",
    "round",
}
_VIEWS = {
    "detach",
    "view",
    "reshape",
    "squeeze",
    "unsqueeze",
    "flatten",
    "t",
    "to",
    "float",
    "long",
}
_LOSSES = ("loss", "cross_entropy", "cross_entropy_with_logits", "kl_div")


@inferred(unknown=False)
def is_on_device(program: Program, node: ast.expr) -> bool:
    """Whether the expression is a tensor on the accelerator, in some context."""
    values = program.values(node)
    if any(type(value) is Tensor and device_roots(value.place) for value in values):
        return True
    if not any(isinstance(value, Unknown | Tensor) for value in values):
        return False
    if any(type(value) is Tensor and value.place for value in values):
        return False
    # The result of code that cannot be seen is taken to be where its inputs are.
    if getattr(node, "attr", method_of(node)) in _LEAVE_THE_DEVICE:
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
        case ast.Call(function, given) if program.name_of(function).startswith("torch."):
            sources = given
        case ast.Call(ast.Attribute(receiver)) if not program.called(node):
            sources = [receiver]
        case ast.Call(_, given) if not program.called(node):
            sources = given
        case _:
            sources = []
    return any(is_on_device(program, source) for source in sources)


@remembered
def is_backpropagated(program: Program, node: ast.expr) -> bool:
    uses = loads(program, node) if isinstance(node, ast.Name) else []
    return any(getattr(program.parent[use], "attr", "") == "backward" for use in uses)


def is_loss(program: Program, node: ast.expr) -> bool:
    """Whether it is a call of one of PyTorch's losses that reduces to one number."""
    if not isinstance(node, ast.Call):
        return False
    calls = [node]
    for value in program.values(node.func):
        if type(value) is Instance and value.call_site and value.kind.endswith("Loss"):
            calls.append(value.call_site.node)
    name = program.called(node)
    if len(calls) == 1 and not (name.startswith("torch.") and name.endswith(_LOSSES)):
        return False
    options = (keyword(call, "reduction") or keyword(call, "reduce") for call in calls)
    wishes = (getattr(option.value, "value", "none") for option in options if option)
    return all(wish in ("mean", "sum", "batchmean") for wish in wishes)


def operation(program: Program, node: ast.expr) -> tuple[str, list[ast.expr]]:
    """The name and the operands of `x.name(...)` or `torch.name(x, ...)`."""
    if not isinstance(node, ast.Call) or program.callees(node):
        return "", []
    given = [*node.args, *(option.value for option in node.keywords)]
    if program.called(node).startswith("torch."):
        return program.called(node).rpartition(".")[2], given
    receiver = receiver_of(node, method_of(node))
    return (method_of(node), [receiver, *given]) if receiver else ("", [])


@inferred(unknown=False)
def is_scalar(program: Program, node: ast.expr) -> bool:
    """Whether it has no dimensions; `.item()` also accepts a tensor of shape [1]."""
    ranks = {value.rank for value in program.values(node) if type(value) is Tensor}
    if ranks and None not in ranks:
        return ranks == {0}
    name, operands = operation(program, node)
    options = isinstance(node, ast.Call) and node.keywords
    is_whole = len(operands) == 1 or (name == "norm" and len(operands) == 2 and not options)
    if is_loss(program, node) or (name in _REDUCTIONS and is_whole):
        return True
    if name in _KEEP_THE_SHAPE:
        sources = operands[:1]
    elif isinstance(node, ast.BinOp):
        sources = [side for side in (node.left, node.right) if is_on_device(program, side)]
    else:
        sources = definitions(program, node) or []
    if sources:
        return all(is_scalar(program, source) for source in sources)
    return False


@inferred(unknown=None)
def number_type(program: Program, node: ast.expr) -> Number | None:
    """What kind of Python number `.item()` would give."""
    name, operands = operation(program, node)
    if isinstance(node, ast.Compare) or name in _GIVE_INTEGERS or is_position(program, node):
        return "integer"
    if name in _GIVE_FLOATS or is_loss(program, node) or is_backpropagated(program, node):
        return "float"
    if isinstance(node, ast.Constant):
        return "float" if isinstance(node.value, float) else "integer"
    if program.called(node) == "builtins.len" or name in ("size", "numel"):
        return "integer"
    match node:
        case ast.BinOp(_, ast.Div()):
            return "float"
        case ast.BinOp(left, _, right):
            sources = [left, right]
        case ast.UnaryOp(_, inner) | ast.Attribute(inner, "data") | ast.Subscript(inner):
            sources = [inner]
        case ast.Attribute(_, "shape"):
            return "integer"
        case _ if name in ("to", "type") and program.name_of(operands[-1]).startswith("torch."):
            is_float = any(w in program.name_of(operands[-1]).lower() for w in ("float", "double"))
            return "float" if is_float else "integer"
        case _ if name in _KEEP_THE_TYPE or name == "item":
            sources = operands[:1]
        case _ if is_forward(program, node) and not program.callees(node):
            return "float"
        case _:
            sources = definitions(program, node) or []
    found = {number_type(program, source) for source in sources}
    if "float" in found and (isinstance(node, ast.BinOp) or len(found) == 1):
        return "float"
    return "integer" if found == {"integer"} else None


def is_position(program: Program, node: ast.expr) -> bool:
    """Whether it is the indices that `max` and its like return beside the values."""
    match node:
        case ast.Subscript(pair, ast.Constant(1)) | ast.Attribute(pair, "indices"):
            return operation(program, pair)[0] in _GIVE_POSITIONS
        case ast.Name() if bindings := reaching(program, node):
            return all(_is_second_of_a_search(program, store) for store in bindings)
    return False


def _is_second_of_a_search(program: Program, store: ast.Name) -> bool:
    match program.statement_of(store):
        case ast.Assign([ast.Tuple([_, second])], pair) if second is store:
            return operation(program, pair)[0] in _GIVE_POSITIONS
    return False


@inferred(unknown=False)
def is_full_precision(program: Program, node: ast.expr) -> bool:
    """Whether autocast cannot have left it in bfloat16."""
    name, operands = operation(program, node)
    if name in ("float", "double", "softmax") or number_type(program, node) == "integer":
        return True
    if is_loss(program, node):
        return "huber" not in (program.called(node) + str(program.kinds(node))).lower()
    if name in (*_KEEP_THE_TYPE, "mean", "to", "gather"):
        sources = operands[:1]
    elif isinstance(node, ast.BinOp):
        sources = [side for side in (node.left, node.right) if is_on_device(program, side)]
    elif isinstance(node, ast.Name) and not definitions(program, node):
        return _is_from_a_batch(program, node)
    else:
        sources = definitions(program, node) or []
    return bool(sources) and all(is_full_precision(program, source) for source in sources)


def _is_from_a_batch(program: Program, name: ast.Name) -> bool:
    loops = (outer for outer in program.enclosing(name) if isinstance(outer, ast.For))
    return any(getattr(n, "id", "") == name.id for loop in loops for n in ast.walk(loop.target))


def is_module(program: Program, node: ast.expr) -> bool:
    return any(isinstance(v, Instance | Unknown) and v.is_module for v in program.values(node))


def is_forward(program: Program, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and is_module(program, node.func)


def is_without_grad(program: Program, node: ast.AST) -> bool:
    switches = ("torch.no_grad", "torch.inference_mode")
    for outer in (*program.enclosing(node), program.scope_of(node)):
        contexts = [item.context_expr for item in getattr(outer, "items", ())]
        if any(
            program.called(c) in switches
            for c in (*contexts, *getattr(outer, "decorator_list", ()))
        ):
            return True
    return False


@inferred(unknown=True)
def may_have_graph(program: Program, node: ast.expr) -> bool:
    name, operands = operation(program, node)
    if isinstance(node, ast.Call) and keyword(node, "requires_grad"):
        return True
    if (
        name in ("detach", "zeros", "full")
        or is_without_grad(program, node)
        or number_type(program, node) == "integer"
    ):
        return False
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
    is_plain = isinstance(node, ast.BinOp) or (name and not is_forward(program, node))
    tensors = [operand for operand in operands if is_on_device(program, operand)]
    follow = (
        ingredients(program, node) if isinstance(node, ast.Name) else definitions(program, node)
    )
    sources = tensors if is_plain else follow
    return not sources or any(may_have_graph(program, s) for s in sources)


@inferred(unknown=False)
def is_fresh(program: Program, node: ast.expr) -> bool:
    """Whether it is a result that nothing changes later, unlike a weight or a sum kept in place."""
    name, operands = operation(program, node)
    if name in _VIEWS:
        sources: list[ast.expr] | None = operands[:1]
    elif isinstance(node, ast.Subscript) or getattr(node, "attr", "") in ("data", "values", "T"):
        sources = [getattr(node, "value", node)]
    elif isinstance(node, ast.Attribute):  # `outputs.loss`, but not `layer.bias` or `self.total`
        is_state = any(type(v) is Instance for v in program.values(node.value))
        sources = None if is_state or node.attr in ("grad", "weight", "bias") else [node.value]
    elif isinstance(node, ast.Name):
        uses = (program.parent[use] for use in mentions(program, node))
        if any(type(u) is ast.AugAssign and u.target in mentions(program, node) for u in uses):
            return False
        if any(getattr(program.parent[u], "attr", "").endswith("_") for u in loads(program, node)):
            return False
        sources = definitions(program, node) or _unpacked_from(program, node)
        if not sources:
            return _is_from_a_batch(program, node) and WEIGHT not in program.values(node)
    elif isinstance(node, ast.Tuple | ast.Dict):
        sources = node.elts if isinstance(node, ast.Tuple) else node.values
    else:
        is_leaf = keyword(node, "requires_grad") if isinstance(node, ast.Call) else None
        if is_leaf or name.endswith("_") != (name == "clip_grad_norm_") or name == "Parameter":
            return False
        sources = definitions(program, node) or []
    return sources is not None and all(is_fresh(program, source) for source in sources)


def _unpacked_from(program: Program, name: ast.Name) -> list[ast.expr]:
    statements = (program.statement_of(store) for store in reaching(program, name))
    return [statement.value for statement in statements if isinstance(statement, ast.Assign)]
