"""Whether a moved copy of a tensor would miss a write to the memory that the tensor shares."""

from __future__ import annotations

import ast

from placefix.interpreter.objects import Attribute, Instance
from placefix.interpreter.origins import Assigned, Creation, Origin, Result, data_of
from placefix.placement.facts import PlacementFacts
from placefix.semantic.caching import remembered
from placefix.semantic.flow import reaching
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import attribute_name, contains, is_store, method_of, start
from placefix.semantic.scopes import bindings, identifier, mentions, path_of, variable_of
from placefix.semantic.signatures import bind
from placefix.torchapi.names import names

_WRITE_TO_ARRAY = names("fill sort put itemset partition resize")
_LISTS_WEIGHTS = names("parameters named_parameters buffers named_buffers")
_WRITE_TO_ARGUMENT = names("copyto put place putmask fill_diagonal random.shuffle", "numpy.")


def would_miss_a_write(facts: PlacementFacts, origin: Origin) -> bool:
    """As in `t = torch.from_numpy(a); a[0] = 5`, or in `fill(t)`, where `fill` works in place."""
    model, node = origin.context.module.source.model, origin.node
    is_written = any(use.usage.is_written for use in facts.downstream(origin))
    if isinstance(origin, Attribute | Result):  # it lives on after this point
        return any(
            would_miss_a_write(facts, one) for one in origin.beginnings() if one is not origin
        )
    if isinstance(origin, Assigned) and _is_its_base_written(facts, origin):
        return True
    if not isinstance(origin, Creation):
        return is_written and not is_store(node) and _is_read_again(model, node)
    if not origin.shares_memory or not isinstance(node, ast.Call) or not node.args:
        return False
    array = _viewed(node.args[0])
    is_filled = any(is_written or _may_write(model, use) for use in _later_uses(model, array))
    is_filled = is_filled or _is_filled_by_its_owner(facts, origin, array)
    return is_filled or _is_filled_by_the_builder(origin, array)


def _is_filled_by_its_owner(facts: PlacementFacts, origin: Origin, array: ast.expr) -> bool:
    """As in `seen = torch.from_numpy(env.state)`, ahead of a loop in which `env` updates that."""
    model = origin.context.module.source.model
    if not isinstance(array, ast.Attribute) or model.is_in_loop(array):
        return False
    points = (one.statement for one in facts.meetings_of(origin) if one.context is origin.context)
    writes = (_may_write(model, use) for use in model.attributes(array.attr))
    return any(map(model.is_in_loop, points)) and any(writes)


def _is_filled_by_the_builder(origin: Origin, array: ast.expr) -> bool:
    """As in `net = Net(table); table *= 2`, where `__init__` makes the tensor of `table`."""
    owner, function = origin.context.receiver, origin.snapshot.function
    site = owner.call_site if isinstance(owner, Instance) else None
    if not (site and site.snapshot and function and function.name == "__init__"):
        return False
    keywords = {one.arg or "": one.value for one in site.node.keywords}
    given = bind(function.node.args, [site.node.func, *site.node.args], keywords).given
    model = site.snapshot.context.module.source.model
    passed = (node for one, node in given.items() if one.arg == identifier(array) and node in model)
    return any(_may_write(model, use) for one in passed for use in _later_uses(model, _viewed(one)))


def _is_its_base_written(facts: PlacementFacts, view: Assigned) -> bool:
    """As in `row = table[0]; table.fill_(7)`, by whichever name."""
    sharing = {use for base in data_of((view,)) for use in facts.downstream(base)}
    return any(use.usage.is_written for use in sharing.difference(facts.downstream(view)))


def is_written_through(model: SemanticModel, call: ast.expr, tensor: ast.expr) -> bool:
    """Whether the array from `tensor.numpy()` is written to, for the tensor to be read later."""
    return _may_write(model, call) and (_is_weight(model, tensor) or _is_read_again(model, tensor))


def _is_weight(model: SemanticModel, tensor: ast.expr) -> bool:
    """Whether it lives on in its model, as `layer.weight.data` does."""
    match _viewed(tensor):
        case ast.Attribute(_, name):
            return name in ("weight", "bias", "grad")
        case ast.Name() as name:
            bound = (model.statement_of(one) for one in reaching(model, name))
            return any(
                isinstance(s, ast.For) and method_of(s.iter) in _LISTS_WEIGHTS for s in bound
            )
    return False


def _viewed(node: ast.expr) -> ast.expr:
    """The `a` of `a[2:]` and of `a.reshape(-1)`."""
    match node:
        case (
            ast.Subscript(whole)
            | ast.Attribute(whole, "data")
            | ast.Call(ast.Attribute(whole, "reshape" | "ravel" | "view" | "detach"))
        ):
            return _viewed(whole)
    return node


def _is_read_again(model: SemanticModel, node: ast.expr) -> bool:
    reads = (use for use in _later_uses(model, _viewed(node)) if not is_store(use))
    return any(not _is_run_instead(model, use, node) for use in reads)


def _is_run_instead(model: SemanticModel, use: ast.expr, node: ast.expr) -> bool:
    """Whether `use` is in the `else` of an `if` that holds `node`, with no loop to run both."""
    return not model.is_in_loop(node) and any(
        isinstance(fork, ast.If)
        and any(contains(one, node) for one in fork.body)
        and any(contains(one, use) for one in fork.orelse)
        for fork in model.enclosing(node)
    )


def _later_uses(model: SemanticModel, node: ast.expr) -> list[ast.expr]:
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


@remembered
def _may_write(model: SemanticModel, array: ast.expr) -> bool:
    while isinstance(parent := model.parent[array], ast.Subscript) and parent.value is array:
        if is_store(array := parent):
            return True
    match parent:
        case ast.Assign([ast.Name() as view], value) if value is array:
            uses = (use for use in _later_uses(model, view) if not contains(parent, use))
            return any(_may_write(model, use) for use in uses if start(use) > start(view))
        case ast.AugAssign(target):
            return target is array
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
