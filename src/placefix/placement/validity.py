"""Whether new code would evaluate at a point. Each objection is a reason in words, or None."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Partial
from placefix.interpreter.contexts import Context, Snapshot
from placefix.interpreter.definitions import Function, Method
from placefix.interpreter.objects import Instance, Model
from placefix.interpreter.origins import Origin
from placefix.interpreter.places import Place
from placefix.interpreter.proofs import is_bound, is_tensor
from placefix.interpreter.values import (
    NONE,
    External,
    Other,
    Placed,
    Tensor,
    Value,
    options_of,
    other_type,
)
from placefix.placement.anchors import Anchor, Source, anchor_at
from placefix.placement.facts import PlacementFacts
from placefix.placement.visible import value_at
from placefix.semantic.caching import remembered
from placefix.semantic.nodes import attribute_name, parse_expression
from placefix.semantic.signatures import defaults
from placefix.torchapi.names import names

OF_TENSORS = names("device to cuda cpu detach")


def is_always_valid(facts: PlacementFacts, origin: Origin, anchor: Anchor) -> bool:
    """Whether the anchor evaluates in every call that reaches the origin, not only in this one."""
    function, expression = origin.snapshot.function, parse_expression(anchor.code)
    point = origin.node, type(origin)
    raises_here = expression and objection(origin.snapshot, expression)
    if raises_here or _may_raise(facts, *point, anchor.code):
        return False
    if anchor.is_fixed or function is None or origin.context.caller is None:
        return True
    # Callers that the analysis has not seen may leave an optional tensor out.
    signature = function.node.args
    optional = {one.arg for one in (*defaults(signature), signature.kwarg) if one}
    is_optional = anchor.source is not Source.DEVICE and not optional.isdisjoint(anchor.variables)
    return _is_a_device(facts, *point, anchor.code, are_real=not is_optional)


@remembered  # a helper's line may have hundreds of contexts, each of which asks about all
def _may_raise(facts: PlacementFacts, node: ast.expr, kind: type[Origin], code: str) -> bool:
    contexts, expression = facts.contexts_at(node, kind, are_real=True), parse_expression(code)
    return expression is not None and any(objection(one.snapshot, expression) for one in contexts)


@remembered
def _is_a_device(
    facts: PlacementFacts, node: ast.expr, kind: type[Origin], code: str, *, are_real: bool
) -> bool:
    contexts = facts.contexts_at(node, kind, are_real=are_real)
    return all(anchor_at(one.snapshot, code) for one in contexts)


def for_every_caller(
    facts: PlacementFacts, anchors: list[Anchor], call: Context, stray: Place
) -> list[Anchor]:
    """Without those that would pin a function to the device, if another call may need the host."""
    following = [one for one in anchors if not one.is_fixed]
    return following if following != anchors and facts.may_serve_the_host(call, stray) else anchors


def objection(snapshot: Snapshot, path: ast.expr) -> str | None:
    """Why reading a name, or a chain of attributes such as `self.state.device`, may raise."""
    if isinstance(path, ast.Attribute | ast.Subscript):
        if earlier := objection(snapshot, path.value):
            return earlier
        member = attribute_name(path) or "__getitem__"
        if other := lacks(snapshot, value_at(snapshot, path.value), member):
            return f"`{ast.unparse(path.value)}` may be {other} there"
        if member == "device" and _may_be_a_sparse_tensor(snapshot, path.value):
            return f"`{ast.unparse(path.value)}` may be a `SparseTensor` there"
    value = value_at(snapshot, path)
    if isinstance(value, Placed) and not is_bound(value, snapshot.branch):
        return f"`{ast.unparse(path)}` may not be set yet there"
    return None


def _may_be_a_sparse_tensor(snapshot: Snapshot, node: ast.expr) -> bool:
    """One of torch_sparse, which is used like a tensor but has a method for its `device`."""
    source = snapshot.context.module.source
    is_in_use = "torch_sparse" in source.packages or "SparseTensor" in source.globals
    is_given = isinstance(node, ast.Name) and node.id in snapshot.run.symbols
    is_receiver = isinstance(value_at(snapshot, node), Instance)
    return is_in_use and is_given and not is_receiver and snapshot.context.caller is None


def lacks(snapshot: Snapshot, value: Value | None, attribute: str) -> Other | None:
    """What the value may be at this point, if that has no such attribute."""
    if isinstance(value, Tensor) and value.is_packed and attribute in ("device", "detach"):
        return Other.PACKED
    if attribute == "parameters" and isinstance(value, Function | External | Method | Partial):
        return Other.FUNCTION
    if attribute == "parameters" and isinstance(value, Model) and _has_no_parameters(value):
        return Other.WITHOUT_PARAMETERS
    is_move = attribute in ("to", "cuda", "cpu")
    if is_move and any(_has_no(attribute, one) for one in options_of(value or NONE)):
        return Other.OBJECT
    other = other_type(value) if value else None
    if other is Other.UNBOUND or (attribute not in OF_TENSORS and other is not Other.NONE):
        return None
    return None if is_tensor(value, snapshot.branch) else other


def _has_no(method: str, value: Value) -> bool:
    """Whether it is a function, or an object of a class that is all in sight and lacks this."""
    if type(value) is not Instance or value.cls is None:
        return isinstance(value, Function | Method | Partial)
    members = [*map(value.cls.member, (method, "__getattr__")), method in value.attributes]
    return not (value.cls.library_bases or value.cls.may_be_a_model or any(members))


def _has_no_parameters(model: Model) -> bool:
    """Unlike a library's network, or a model of which some part was not followed."""
    members = model.family()
    return not any(one.learns or one.has_weights or one.is_generic for one in members)
