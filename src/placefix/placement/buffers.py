"""Whether a model's plain attribute can become a buffer without any other change in meaning."""

from __future__ import annotations

import ast

from placefix.interpreter.clues import Clue, Deed
from placefix.interpreter.definitions import Class
from placefix.interpreter.objects import Attribute, Model
from placefix.interpreter.origins import Origin
from placefix.placement.copies import is_shared_and_written, would_miss_a_write
from placefix.placement.facts import PlacementFacts
from placefix.placement.stores import stores_in
from placefix.placement.writes import is_updated_through
from placefix.semantic.definitions import attributes_used
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import method_of, start
from placefix.semantic.scopes import is_private
from placefix.torchapi.layers import MODULE_MEMBERS

Assignment = ast.Assign | ast.AnnAssign

_PICKLING = ("__getstate__", "__setstate__", "__deepcopy__", "__reduce__")


def registration_point(
    facts: PlacementFacts, attribute: Attribute
) -> tuple[Assignment, str] | None:
    """The `self.name = ...` that `register_buffer` can replace, and its `self`."""
    statement, function = attribute.snapshot.statement, attribute.snapshot.function
    match statement:
        case ast.Assign([ast.Attribute(ast.Name(owner))], value) | ast.AnnAssign(
            ast.Attribute(ast.Name(owner)), _, value
        ) if (
            value is attribute.node and function and function.name == "__init__" and function.owner
        ):
            calls = function.module.source.model.within(function.node, ast.Call)
            bases = [start(call) for call in calls if method_of(call) == "__init__"]
            is_ready = bool(bases) and max(bases) < start(statement)
            is_safe = _suits_class(facts, attribute, function.owner) and _suits_uses(
                facts, attribute
            )
            return (statement, owner) if is_ready and is_safe else None
    return None


def can_be_rebuilt(facts: PlacementFacts, distribution: Attribute) -> bool:
    """A property gives a new one each time, which keeps no store and cannot be scripted."""
    modules = {one.snapshot.run.module for one in facts.every_context_of(distribution)}
    modules.add(distribution.context.module)
    models = [module.source.model for module in modules]
    is_changed = any(_may_change(m, use) for m in models for use in m.attributes(distribution.name))
    function = distribution.snapshot.function
    if function and function.owner:
        is_changed |= len([*stores_in(function.module, function.owner, distribution.name)]) > 1
    is_shared = any(type(one) is ast.Attribute for one in distribution.distribution_arguments or ())
    return not (is_changed or is_shared or any(one.role.may_be_scripted for one in modules))


def _may_change(model: SemanticModel, distribution: ast.expr) -> bool:
    match around := model.parent[distribution]:
        case ast.Attribute():
            return is_updated_through(model, around)
        case ast.Call(function):
            return not model.resolve_qualified_name(function).startswith(("torch.", "builtins."))
    return False


def _suits_class(facts: PlacementFacts, attribute: Attribute, cls: Class) -> bool:
    # `from_pretrained` builds models without their data and casts their buffers.
    is_managed = cls.kind.manages_buffers or cls.member("from_pretrained")
    own_class = attribute.owner.cls or cls
    is_taken = attribute.name in MODULE_MEMBERS or own_class.member(attribute.name)
    # `register_buffer` asks for the attribute, which a `__getattr__` may not be ready for.
    is_taken = is_taken or own_class.member("__getattr__")
    # Python calls some methods by itself, where no run sees them use the `__dict__`.
    is_exposed = any(map(own_class.member, _PICKLING)) or any(
        "__dict__" in attributes_used(base.node) for base in own_class.lineage
    )
    if (
        is_private(attribute.name)
        or is_exposed
        or is_managed
        or is_taken
        or facts.has_clue(Clue(Deed.MINDS_BUFFERS))
        or facts.may_be_set_to_a_number(attribute.name)
        or facts.may_be_read_on_host(attribute.name)
        or _is_built_out_of_sight(facts, attribute, cls)
    ):
        return False
    modules = {one.snapshot.run.module for one in facts.every_context_of(attribute)}
    modules |= {base.module for base in cls.lineage}
    model, own = attribute.context.module.source.model, attribute.snapshot.statement
    return all(
        store in model and (model.is_within(store, own) or _are_alternatives(model, own, store))
        for module in modules
        for store in stores_in(module, cls, attribute.name)
    )


def _is_built_out_of_sight(facts: PlacementFacts, attribute: Attribute, cls: Class) -> bool:
    """Whether a decorator may enter it in a registry, and no program is seen to build it."""
    runs = (one.snapshot.run for one in facts.every_context_of(attribute))
    return bool(cls.node.decorator_list) and not any(run.is_program for run in runs)


def _are_alternatives(model: SemanticModel, one: ast.stmt, other: ast.expr) -> bool:
    """Whether they lie in the two branches of one `if`."""
    match model.parent[one]:
        case ast.If(_, body, orelse):
            return any(model.is_within(other, rival) for rival in (orelse if one in body else body))
    return False


def _suits_uses(facts: PlacementFacts, attribute: Attribute) -> bool:
    node, contexts = attribute.node, facts.every_context_of(attribute)
    if isinstance(node, ast.Name) and facts.may_lack_a_device(
        attribute.snapshot, node, (attribute,)
    ):
        return False  # or be a parameter, which would stop training
    uses = [use for one in contexts for use in facts.downstream(one)]
    history = [earlier for one in contexts for earlier in one.upstream()]
    return not (
        any(map(_would_notice, contexts))
        or any(map(facts.may_need_host, uses))
        or any(one.needs_a_leaf for one in history)
        or any(
            would_miss_a_write(facts, one) or is_shared_and_written(facts, one) for one in contexts
        )
    )


def _would_notice(attribute: Origin) -> bool:
    """Unlike a plain attribute, a buffer follows `.half()`, is listed, and is not in `__dict__`."""
    match attribute:
        case Attribute(owner=Model(history=history, registry=registry), name=name) if (
            history.minds_buffers or history.is_exposed or name in registry.reassigned
        ):
            return True
    return attribute.snapshot.run.module.source.uses_member("_buffers")
