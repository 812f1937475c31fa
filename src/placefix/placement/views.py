"""The later reads and writes of an array or a tensor, and of the views that share its memory."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from placefix.interpreter.origins import Origin
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import (
    attribute_name,
    contains,
    is_store,
    method_of,
    receiver_of,
    start,
)
from placefix.semantic.scopes import bindings, identifier, mentions, path_of, variable_of
from placefix.semantic.signatures import bind, passed_in
from placefix.torchapi.layers import LIST_TENSORS
from placefix.torchapi.names import names
from placefix.torchapi.operation import Storage
from placefix.torchapi.operations import TENSOR_ATTRIBUTES, operation

_WRITE_TO_ARRAY = names("fill sort put itemset partition resize")
_VIEWS = names("reshape ravel view squeeze transpose")
_WRITE_TO_ARGUMENT = names("copyto put place putmask fill_diagonal random.shuffle", "numpy.")


def is_written_through(model: SemanticModel, call: ast.expr, tensor: ast.expr) -> bool:
    """Whether a tensor and its `.numpy()` are meant to see each other's writes."""
    array = _end_of_views(model, call)
    name = assigned_to(model, array)
    uses = later_uses(model, name) if name else []
    if _is_written_to(model, array) or (name and _is_read_after_a_write(model, name, tensor)):
        return True
    if isinstance(model.parent[array], ast.Return):
        return any(_is_shared_with(model, site, given) for site, given in _calls_on(model, tensor))
    if not may_write(model, array):
        is_live = _is_kept_on_an_object(model, array) or any(
            _is_in_later_training(model, call, use) for use in uses
        )
        return is_live and _is_weight(model, tensor)
    writing = {model.statement_of(use) for use in uses if _is_written_to(model, use)}
    is_only_written = bool(uses) and writing.issuperset(map(model.statement_of, uses))
    return is_only_written or _is_weight(model, tensor) or is_read_again(model, tensor)


def is_written_by_numpy(origin: Origin) -> bool:
    """Whether it is changed through a `.cpu().numpy()`, which is a view only on the host."""
    for module, fetch in origin.usage.fetches:
        model = module.source.model
        call = model.call_of(model.parent[fetch]) if fetch in model else None
        if call and method_of(call) == "numpy" and _is_filled(model, _end_of_views(model, call)):
            return True
    return False


def _is_filled(model: SemanticModel, array: ast.expr) -> bool:
    name = assigned_to(model, array)
    return any(_is_written_to(model, use) for use in (later_uses(model, name) if name else [array]))


def _calls_on(model: SemanticModel, tensor: ast.expr) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Where it is a helper's parameter: the calls in the same file, and what they pass for it."""
    helper, name = model.scope_of(tensor), identifier(viewed(tensor))
    if not isinstance(helper, ast.FunctionDef):
        return
    for call in filter(None, map(model.call_of, model.names(model.tree_of(helper), helper.name))):
        given = passed_in(call, helper.args)
        yield from ((call, node) for one, node in given.items() if one.arg == name)


def _is_shared_with(model: SemanticModel, call: ast.Call, tensor: ast.expr) -> bool:
    return _is_filled(model, call) and (_is_weight(model, tensor) or is_read_again(model, tensor))


def _is_kept_on_an_object(model: SemanticModel, array: ast.expr) -> bool:
    """As in `self.weights = {name: array for ...}`."""
    holder = model.parent[array]
    if not isinstance(holder, ast.ListComp | ast.DictComp):
        return False
    return isinstance(assigned_to(model, holder), ast.Attribute)


def is_held(tensor: ast.expr) -> bool:
    """Whether its memory is that of something with a name: `a.b[0]`, or `a.mul_(2)`."""
    match tensor:
        case ast.Attribute(whole) | ast.Subscript(whole):
            return is_held(whole)
        case ast.Call(ast.Attribute(whole, method)):
            return operation(method).storage is Storage.VIEW and is_held(whole)
    return isinstance(tensor, ast.Name)


def is_updated_through(model: SemanticModel, tensor: ast.expr) -> bool:
    """Whether its statement only changes it in place, as `x.data[0].add_(1)` does `x`."""
    part = _part_of(model, tensor)
    call = model.call_of(model.parent[part])
    is_call_for_effect = call is not None and model.as_statement(call) is not None
    return is_store(part) or (is_call_for_effect and _is_updated_in_place(model, part))


def _is_read_after_a_write(model: SemanticModel, view: ast.expr, tensor: ast.expr) -> bool:
    def uses(node: ast.expr) -> Sequence[ast.expr]:
        return (
            model.attributes(node.attr) if type(node) is ast.Attribute else later_uses(model, node)
        )

    writes = (use for use in uses(viewed(tensor)) if _is_updated_in_place(model, use))
    first = min(map(start, writes), default=None)
    return first is not None and any(start(use) > first and not is_store(use) for use in uses(view))


def _is_updated_in_place(model: SemanticModel, tensor: ast.expr) -> bool:
    return _is_written_to(model, tensor) or operation(attribute_name(model.parent[tensor])).in_place


def _end_of_views(model: SemanticModel, array: ast.expr) -> ast.expr:
    """`a.reshape(-1)`, given `a`."""
    outer = model.call_of(model.parent[array])
    return _end_of_views(model, outer) if outer and method_of(outer) in _VIEWS else array


def _is_in_later_training(model: SemanticModel, view: ast.expr, use: ast.expr) -> bool:
    """Whether a view of weights is made once, and read after each step that changes them."""
    loops = (one for one in model.enclosing(use) if isinstance(one, ast.For | ast.While))
    calls = (c for loop in loops if not contains(loop, view) for c in model.within(loop, ast.Call))
    return any(method_of(call) == "step" for call in calls)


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


def viewed(node: ast.expr) -> ast.expr:
    """The `a` of `a[2:]` and of `a.reshape(-1)`."""
    match node:
        case (
            ast.Subscript(whole)
            | ast.Attribute(whole, "data")
            | ast.Call(ast.Attribute(whole, "reshape" | "ravel" | "view" | "detach"))
        ):
            return viewed(whole)
    return node


def is_read_again(model: SemanticModel, node: ast.expr) -> bool:
    reads = (use for use in later_uses(model, viewed(node)) if not is_store(use))
    return any(not _is_run_instead(model, use, node) for use in reads)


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


def _part_of(model: SemanticModel, array: ast.expr) -> ast.expr:
    """`a.flat[2]` or `a.data[2]`, given `a`."""
    match model.parent[array]:
        case ast.Subscript(whole) as part if whole is array:
            return _part_of(model, part)
        case ast.Attribute(_, name) as part if name == "flat" or name in TENSOR_ATTRIBUTES:
            return _part_of(model, part)
    return array


def _is_written_to(model: SemanticModel, array: ast.expr) -> bool:
    part = _part_of(model, array)
    return is_store(part) and (part is not array or isinstance(model.parent[part], ast.AugAssign))


@remembered
def may_write(model: SemanticModel, array: ast.expr) -> bool:
    if _is_written_to(model, array):
        return True
    match parent := model.parent[array := _part_of(model, array)]:
        case ast.Assign([ast.Name() as view], value) if value is array:
            uses = (use for use in later_uses(model, view) if not contains(parent, use))
            return any(may_write(model, use) for use in uses if start(use) > start(view))
        case ast.Attribute(_, method):
            return method in _WRITE_TO_ARRAY
        case ast.keyword(name):
            return name == "out"
        case ast.Call(ast.Call() | ast.Subscript()):  # a computed function may do anything
            return True
        case ast.Call(function):
            called = model.resolve_qualified_name(function)
            is_own = not called and isinstance(function, ast.Name)
            return called in _WRITE_TO_ARGUMENT or (is_own and _may_be_filled(model, parent, array))
    return False


def _may_be_filled(model: SemanticModel, call: ast.Call, array: ast.expr) -> bool:
    """Not by a function of the same file that only reads its items."""
    assert isinstance(call.func, ast.Name)
    match bindings(model, variable_of(model, call.func)):
        case [ast.FunctionDef(args=signature)] if array in call.args:
            given = bind(signature, call.args, {}).given
            uses = [use for one in given if given[one] is array for use in mentions(model, one)]
            is_exact = not any(isinstance(one, ast.Starred) for one in call.args)
            return not (is_exact and uses and all(_reads_a_number(model, use) for use in uses))
    return True


def _reads_a_number(model: SemanticModel, array: ast.Name) -> bool:
    """`a.shape`, or the `a[i, j]` of `a[i, j] + b`, which leaves no view of it behind."""
    parent = model.parent[array]
    if isinstance(parent, ast.Subscript):
        return isinstance(model.parent[parent], ast.BinOp | ast.UnaryOp | ast.Compare)
    return attribute_name(parent) in ("shape", "ndim", "dtype", "size")
