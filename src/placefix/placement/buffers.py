"""Whether a model's plain attribute can become a buffer without any other change in meaning."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.definitions import Class, Namespace
from placefix.interpreter.objects import Attribute, History, Model
from placefix.interpreter.origins import Origin
from placefix.placement.copies import is_shared_and_written, would_miss_a_write
from placefix.placement.facts import PlacementFacts
from placefix.semantic.definitions import changes_nothing
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import is_store, method_of, start
from placefix.semantic.scopes import is_private, is_receiver

Assignment = ast.Assign | ast.AnnAssign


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
            is_ready = any(
                method_of(c) == "__init__" and start(c) < start(statement) for c in calls
            )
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
    fields = (m.parent[use] for m in models for use in m.attributes(distribution.name))
    is_changed = any(isinstance(one, ast.Attribute) and is_store(one) for one in fields)
    is_shared = any(type(one) is ast.Attribute for one in distribution.distribution_arguments or ())
    return not (is_changed or is_shared or any(one.role.may_be_scripted for one in modules))


def _suits_class(facts: PlacementFacts, attribute: Attribute, cls: Class) -> bool:
    # `from_pretrained` builds models without their data and casts their buffers.
    is_managed = cls.kind.manages_buffers or cls.member("from_pretrained")
    if is_private(attribute.name) or is_managed or cls.member(attribute.name):
        return False
    modules = {one.snapshot.run.module for one in facts.every_context_of(attribute)}
    modules |= {base.module for base in cls.lineage}
    model, own = attribute.context.module.source.model, attribute.snapshot.statement
    return all(
        store in model and (model.is_within(store, own) or _are_alternatives(model, own, store))
        for module in modules
        for store in _stores(module, cls, attribute.name)
    )


def _are_alternatives(model: SemanticModel, one: ast.stmt, other: ast.expr) -> bool:
    """Whether they lie in the two branches of one `if`."""
    match model.parent[one]:
        case ast.If(_, body, orelse):
            return any(model.is_within(other, rival) for rival in (orelse if one in body else body))
    return False


def _stores(module: Namespace, cls: Class, name: str) -> Iterator[ast.Attribute]:
    """The assignments in a file that may set this attribute on an object of this class."""
    model, classes = (
        module.source.model,
        (v for v in module.variables.values() if isinstance(v, Class)),
    )
    unrelated = {one.node for one in classes if cls not in one.lineage and one not in cls.lineage}
    for node in filter(is_store, model.attributes(name)):
        is_of_another = is_receiver(model, node.value) and model.class_of(node) in unrelated
        if not is_of_another and not changes_nothing(model.parent[node]):
            yield node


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
    owner = attribute.owner if isinstance(attribute, Attribute) else None
    history = owner.history if isinstance(owner, Model) else History()
    is_listed = attribute.snapshot.run.module.source.uses_member("_buffers")
    return is_listed or history.minds_buffers or history.is_exposed
