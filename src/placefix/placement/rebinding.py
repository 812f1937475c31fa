"""Whether `x = x.to(device)` can take the place of a bare `x.to(device)`."""

from __future__ import annotations

import ast

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.definitions import Class
from placefix.interpreter.objects import Instance
from placefix.interpreter.origins import DiscardedMove, Origin
from placefix.interpreter.values import Mapping, Sequence
from placefix.placement.copies import would_miss_a_write
from placefix.placement.facts import PlacementFacts
from placefix.placement.visible import value_at
from placefix.semantic.nodes import constant, keyword
from placefix.semantic.scopes import bindings, variable_of


def can_be_replaced(facts: PlacementFacts, tensor: Origin, move: DiscardedMove) -> bool:
    """Not a leaf, whose gradient the copy would not get, nor what others see a write to."""
    same = (*tensor.upstream(), *facts.downstream(tensor))
    is_callers = move.snapshot.context is not tensor.context
    if is_callers and any(one.usage.is_written for one in facts.downstream(tensor)):
        return False
    return not any(one.needs_a_leaf for one in same) and not would_miss_a_write(facts, tensor)


def is_assignable(there: Snapshot, target: ast.expr) -> bool:
    match target:
        case ast.Name():  # an assignment would make a new local of an outer variable
            model = there.context.module.source.model
            scope, variable = model.scope_of(target), variable_of(model, target)
            outer = (
                one
                for one in model.own(scope, ast.stmt)
                if isinstance(one, ast.Global | ast.Nonlocal)
            )
            is_own = variable.scope is scope and bool(bindings(model, variable))
            return is_own or any(target.id in one.names for one in outer)
        case ast.Attribute(whole, name):
            owner = value_at(there, whole)
            cls = owner.cls if isinstance(owner, Instance) else None
            return cls is not None and not cls.method(name) and not _is_frozen(cls)
        case ast.Subscript(whole, key):
            owner = value_at(there, whole)
            is_list = isinstance(owner, Sequence) and owner.builtin == "list"
            return is_list or isinstance(owner, Mapping) or isinstance(constant(key), str)
    return False


def _is_frozen(cls: Class) -> bool:
    decorators = (one for base in cls.lineage for one in base.node.decorator_list)
    is_asked_for = any(isinstance(one, ast.Call) and keyword(one, "frozen") for one in decorators)
    return is_asked_for or "typing.NamedTuple" in cls.library_bases
