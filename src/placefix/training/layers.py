"""The layers whose gradients torch_xla 2.9 gets wrong, or cannot compute."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.nodes import constant
from placefix.training.program import Program
from placefix.training.sources import inputs_of
from placefix.training.tensors import is_without_grad
from placefix.training.ties import submodules

_MAKE_NEW_TENSORS = tuple(
    f"torch.nn.{name}" for name in ("Linear", "Conv", "BatchNorm", "LayerNorm", "GroupNorm")
)
_WITH_BATCH_NORM = (
    "torch.nn.BatchNorm",
    *(f"torchvision.models.{name}" for name in ("resne", "densenet", "mobilenet", "efficientnet")),
)


def is_layer_output(program: Program, node: ast.expr) -> bool:
    """Whether it is `layer(x)`, whose result is new and is not needed for the layer's gradient."""
    kinds = program.kinds(node.func) if isinstance(node, ast.Call) else set()
    return bool(kinds) and all(kind.startswith(_MAKE_NEW_TENSORS) for kind in kinds)


def follows_a_layer(program: Program, layer: ast.Call) -> bool:
    """Whether it is in a `Sequential`, after a layer whose output may be overwritten."""
    match outer := program.parent[layer]:
        case ast.Call(_, layers) if program.called(outer) == "torch.nn.Sequential":
            earlier = layers[: layers.index(layer)][-1:] if layer in layers else []
            return any(program.called(one).startswith(_MAKE_NEW_TENSORS) for one in earlier)
    return False


def frozen_batch_norms(program: Program) -> Iterator[ast.Call]:
    """Each `eval()` that leaves a batch norm in evaluation mode while gradients go through it."""
    if not any(program.method_calls("backward")):
        return
    trained = [module for _, module in program.method_calls("train")]
    for call, module in program.method_calls("eval"):
        tests = (outer.test for outer in program.enclosing(call) if isinstance(outer, ast.If))
        names = (program.name_of(n) or constant(n) for t in tests for n in program.within(t))
        if any("BatchNorm" in str(name) for name in names) or (
            _has_batch_norm(program, module)
            and not any(set(program.values(module)) & set(program.values(t)) for t in trained)
            and _is_differentiated(program, module)
        ):
            yield call


def _has_batch_norm(program: Program, module: ast.expr) -> bool:
    parts = submodules(program, module)
    classes = (base.node for part in parts if part.cls for base in part.cls.lineage)
    code = (
        *inputs_of(program, module),
        *(n for c in classes if c in program for n in program.within(c)),
    )
    return any(program.called(node).startswith(_WITH_BATCH_NORM) for node in code)


def _is_differentiated(program: Program, module: ast.expr) -> bool:
    """Whether a loss that is backpropagated comes from a call of the module."""
    same = set(program.values(module))
    return any(
        isinstance(part, ast.Call)
        and not same.isdisjoint(program.values(part.func))
        and not is_without_grad(program, part)
        for _, loss in program.method_calls("backward")
        for part in inputs_of(program, loss)
    )
