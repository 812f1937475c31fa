"""Whether a tensor and a view of its memory are meant to see each other's writes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial

from placefix.interpreter.origins import Origin
from placefix.placement.aliases import aliases, arguments_of, calls_of, viewed
from placefix.placement.writes import may_write, writes_through
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import (
    attribute_name,
    contains,
    is_store,
    method_of,
    receiver_of,
    same_code,
    start,
)
from placefix.semantic.scopes import identifier, path_of
from placefix.semantic.search import reachable
from placefix.torchapi.layers import LIST_TENSORS

_DESCRIPTIONS = ("shape", "size", "ndim", "dim", "dtype", "device")


def is_written_through(model: SemanticModel, array: ast.expr, tensor: ast.expr) -> bool:
    """Of a tensor and its `.numpy()`."""
    if may_write(model, array) and (_lives_on(model, tensor) or _is_only_written(model, array)):
        return True
    if _is_weight(model, tensor) and _is_read_after_training(model, array):
        return True
    return _is_read_after_a_write(model, array, tensor)


def is_written_by_numpy(origin: Origin) -> bool:
    """Whether it is changed through a `.cpu().numpy()`, which is a view only on the host."""
    for module, fetch in origin.usage.fetches:
        model = module.source.model
        call = model.call_of(model.parent[fetch]) if fetch in model else None
        if call and method_of(call) == "numpy" and writes_through(model, call):
            return True
    return False


def _lives_on(model: SemanticModel, tensor: ast.expr) -> bool:
    """Whether it is read again: here, by its model, or by a caller in the same file."""
    helper, name = model.scope_of(tensor), identifier(viewed(tensor))
    passed = [tensor]
    if isinstance(helper, ast.FunctionDef):
        given = (
            one for call in calls_of(model, helper) for one in arguments_of(model, call, helper)
        )
        passed += (node for parameter, node in given if parameter.arg == name)
    return any(_is_weight(model, one) or is_read_again(model, one) for one in passed)


def _is_only_written(model: SemanticModel, array: ast.expr) -> bool:
    """So the writes would be of no use, unless the tensor saw them."""
    writing = set(map(model.statement_of, writes_through(model, array)))
    using = {model.statement_of(node) for node, _ in aliases(model, array)}
    return bool(writing) and using <= writing | {model.statement_of(array)}


def _is_read_after_training(model: SemanticModel, view: ast.expr) -> bool:
    """Whether a view of weights is made once, and read after a step that changes them."""
    if isinstance(holder := model.parent[view], ast.ListComp | ast.DictComp):
        if isinstance(assigned_to(model, holder), ast.Attribute):
            return True  # which outlasts the call
        view = holder
    name = assigned_to(model, view)
    held = (node for node, _ in aliases(model, view) if name and same_code(node, name))
    uses = [use for use in held if not is_store(use)]
    steps = list(filter(None, map(model.call_of, model.attributes("step"))))
    training = reachable(steps, partial(_calls_that_run, model))
    return any(_may_lie_between(model, call, view, use) for call in training for use in uses)


def _calls_that_run(model: SemanticModel, code: ast.AST) -> list[ast.Call]:
    helper = model.scope_of(code)
    return calls_of(model, helper) if isinstance(helper, ast.FunctionDef) else []


def _may_lie_between(model: SemanticModel, call: ast.expr, first: ast.expr, last: ast.expr) -> bool:
    """In the text, in a loop that comes back to `last` alone, or before a call that reads it."""
    is_elsewhere = model.scope_of(last) is not model.scope_of(first)
    if start(first) < start(call) and (is_elsewhere or start(call) < start(last)):
        return True
    loops = (one for one in model.enclosing(last) if isinstance(one, ast.For | ast.While))
    again = (loop for loop in loops if start(last) < start(first) or not contains(loop, first))
    return any(contains(loop, call) for loop in again)


def _is_read_after_a_write(model: SemanticModel, array: ast.expr, tensor: ast.expr) -> bool:
    def uses(node: ast.expr) -> Sequence[ast.expr]:
        is_attribute = isinstance(node, ast.Attribute)
        return model.attributes(attribute_name(node)) if is_attribute else later_uses(model, node)

    targets = (assigned_to(model, node) for node, depth in aliases(model, array) if not depth)
    view = next(filter(None, targets), None)
    if view is None:
        return False
    writes = [use for use in uses(viewed(tensor)) if writes_through(model, use)]
    if isinstance(view, ast.Name) and not _calls_the_project_after(model, view):
        writes = [use for use in writes if model.scope_of(use) is model.scope_of(view)]
    first = min(map(start, writes), default=None)
    return first is not None and any(start(use) > first and not is_store(use) for use in uses(view))


def _calls_the_project_after(model: SemanticModel, view: ast.Name) -> bool:
    """Only then can another function run while a local variable holds the view."""
    scope = model.scope_of(view)
    rest = model.rest_of(scope, view)
    callees = (call.func for statement in rest for call in model.within(statement, ast.Call))
    others = (one for one in callees if identifier(viewed(_receiver(one))) != view.id)
    return isinstance(scope, ast.Module) or not all(map(model.resolve_qualified_name, others))


def _receiver(callee: ast.expr) -> ast.expr:
    return callee.value if isinstance(callee, ast.Attribute) else callee


def _is_weight(model: SemanticModel, tensor: ast.expr) -> bool:
    """Whether it lives on in its model, as `layer.weight.data` does."""
    match viewed(tensor):
        case ast.Attribute(_, name):
            return name in ("weight", "bias", "grad")
        case ast.Name() as name:
            around = (loop for one in reaching(model, name) for loop in model.ancestors(one))
            loop = next((one for one in around if not isinstance(one, ast.Tuple)), None)
            return isinstance(loop, ast.For | ast.comprehension) and _lists_weights(loop.iter)
    return False


def _lists_weights(items: ast.expr) -> bool:
    whole = receiver_of(items, "items", "values") or items
    return method_of(whole) in (*LIST_TENSORS, "state_dict")


def is_read_again(model: SemanticModel, node: ast.expr) -> bool:
    reads = (use for use in later_uses(model, viewed(node)) if reads_its_data(model, use))
    return any(not _is_run_instead(model, use, node) for use in reads)


def reads_its_data(model: SemanticModel, use: ast.expr) -> bool:
    return not is_store(use) and attribute_name(model.parent[use]) not in _DESCRIPTIONS


def _is_run_instead(model: SemanticModel, use: ast.expr, node: ast.expr) -> bool:
    """Whether `use` is in the `else` of an `if` that holds `node`, with no loop to run both."""
    return not model.is_in_loop(node) and any(
        isinstance(fork, ast.If)
        and any(contains(one, node) for one in fork.body)
        and any(contains(one, use) for one in fork.orelse)
        for fork in model.enclosing(node)
    )


def later_uses(model: SemanticModel, node: ast.expr) -> list[ast.expr]:
    """The mentions of the same variable or attribute further down, or in other functions."""
    same: list[ast.expr] = []
    if isinstance(node, ast.Name) and not _is_rebound(model, node):
        same += model.names(model.tree_of(node), node.id)
    elif isinstance(node, ast.Attribute):
        same += model.attributes(node.attr)
    scope, path = model.scope_of(node), path_of(model, node)
    uses = [one for one in same if one is not node and path and path_of(model, one) == path]
    return [one for one in uses if model.scope_of(one) is not scope or start(one) > start(node)]


def _is_rebound(model: SemanticModel, name: ast.Name) -> bool:
    """As in `x = torch.from_numpy(x)`, after which the name means something else."""
    match model.statement_of(name):
        case ast.Assign([ast.Name(target)]):
            return target == name.id and not is_store(name)
    return False
