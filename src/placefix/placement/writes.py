"""Where a file changes the memory of an array or a tensor in place."""

from __future__ import annotations

import ast

from placefix.placement.aliases import aliases, definitions_of
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import constant, contains, is_store, keyword, method_of
from placefix.torchapi.names import names
from placefix.torchapi.operations import operation

_WRITE_TO_ARRAY = names("fill sort put itemset partition resize")
_WRITE_TO_ARGUMENT = names("copyto put place putmask fill_diagonal put_along_axis", "numpy.")


def writes_through(model: SemanticModel, array: ast.expr) -> list[ast.expr]:
    """Those of its aliases that are written to."""
    return [
        node for node, depth in aliases(model, array) if depth == 0 and _is_written(model, node)
    ]


def may_write(model: SemanticModel, array: ast.expr) -> bool:
    """Whether an alias is written to, or goes to a callable that could be anything."""
    own = (node for node, depth in aliases(model, array) if depth == 0)
    return any(_is_written(model, node) or _goes_out_of_sight(model, node) for node in own)


def is_updated_through(model: SemanticModel, tensor: ast.expr) -> bool:
    """Whether its statement only changes it in place, as `x.data[0].add_(1)` does `x`."""
    parts = [node for node, depth in aliases(model, tensor) if not depth and contains(node, tensor)]
    written = (model.parent[part] for part in parts if _is_written(model, part))
    calls = (model.call_of(one) for one in written)
    return any(map(is_store, parts)) or any(not call or model.as_statement(call) for call in calls)


def _is_written(model: SemanticModel, array: ast.expr) -> bool:
    match outer := model.parent[array]:
        case ast.AugAssign(target):
            return target is array
        case ast.Subscript(whole):
            return whole is array and is_store(outer)
        case ast.Attribute(_, method) if call := model.call_of(outer):
            is_in_place = operation(method).in_place and method != "requires_grad_"
            return is_in_place or method in _WRITE_TO_ARRAY or _is_for_its_effect(model, call)
        case ast.keyword(name):
            return name == "out"
        case ast.Call(_, [first, *_]) if first is array:
            return _writes_to_its_argument(model, outer)
    return False


def _is_for_its_effect(model: SemanticModel, call: ast.Call) -> bool:
    """As `g.clip(-1, 1, g)` is, which names its output by position."""
    return method_of(call) == "clip" and model.as_statement(call) is not None


def _writes_to_its_argument(model: SemanticModel, call: ast.Call) -> bool:
    called, option = model.resolve_qualified_name(call.func), keyword(call, "copy")
    if called == "numpy.nan_to_num":
        return option is not None and constant(option.value) is False
    is_unbuffered = called.startswith("numpy.") and called.endswith(".at")
    is_drawing = called.startswith("cv2.") and model.as_statement(call) is not None
    is_drawing &= not called.startswith("cv2.im")
    is_initialiser = called.startswith("torch.nn.init.")
    is_known = called in _WRITE_TO_ARGUMENT or method_of(call) == "shuffle"
    return is_known or is_unbuffered or is_drawing or is_initialiser


def _goes_out_of_sight(model: SemanticModel, array: ast.expr) -> bool:
    match call := model.parent[array]:
        case ast.Call(ast.Call() | ast.Subscript()):
            return True
        case ast.Call(ast.Name() as callee) if callee is not array:
            is_spread = any(isinstance(one, ast.Starred) for one in call.args)
            is_followed = definitions_of(model, call) and not is_spread
            return not is_followed and not model.resolve_qualified_name(callee)
    return False
