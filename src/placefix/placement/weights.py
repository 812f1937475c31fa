"""The weights that a model is sure to have, and that can therefore name its device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.definitions import Class
from placefix.interpreter.objects import Model, models_in
from placefix.interpreter.proofs import is_within
from placefix.interpreter.reach import can_spell
from placefix.interpreter.summaries import InstanceSummary
from placefix.interpreter.values import WEIGHT, Mapping, Sequence, Value, options_of
from placefix.placement.stores import stores_in
from placefix.placement.visible import value_at
from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import attribute_name, is_store
from placefix.semantic.project import Project
from placefix.semantic.scopes import identifier, is_receiver

_HAVE_A_WEIGHT = ("Linear", "Conv1d", "Conv2d", "Conv3d", "Embedding")
_HOLD_LAYERS = ("Sequential", "ModuleList", "ModuleDict")
_QUANTIZE = "quantize_dynamic"  # after which a layer's `weight` is a method


def device_of_weights(
    snapshot: Snapshot, path: str, model: Model, *, is_one_of_several: bool
) -> str | None:
    """`self.fc.weight.device` or `next(model.parameters()).device`, if that is sure to work."""
    context = snapshot.context
    is_own, is_settled = model is context.receiver, model.history.is_settled_at(snapshot)
    if not model.place or not is_settled or (is_own and context.is_initialising):
        return None
    # A function's `model` may be any model, whatever this call passes.
    is_any_model = is_one_of_several or (snapshot.function and path.isidentifier())
    if model.kind.endswith(_HAVE_A_WEIGHT) and not is_any_model:
        return f"{path}.weight.device"
    if is_own and (weight := next(_own_weights(snapshot, model), None)):
        return f"{path}{weight}.device"
    is_refused = context.module.role.may_be_scripted
    is_refused |= context.receiver is not None and _may_be_quantized(context.module.source)
    return None if is_refused or not _surely_learns(model) else f"next({path}.parameters()).device"


def called_models(snapshot: Snapshot) -> Iterator[tuple[str, Model]]:
    """The `self.gan.generator` of `self.gan.generator(z)`, however deep or optional it is."""
    statement, syntax = snapshot.statement, snapshot.context.module.source.model
    is_simple = isinstance(statement, ast.Assign | ast.Return | ast.Expr) and statement in syntax
    for call in syntax.within(statement, ast.Call) if is_simple else ():
        called = value_at(snapshot, call.func) if isinstance(call.func, ast.Attribute) else None
        if isinstance(called, Model) and not syntax.is_conditional(call, statement):
            yield ast.unparse(call.func), called


def _surely_learns(model: Model) -> bool:
    """Whether it has a parameter under all settings, so that `next(model.parameters())` works."""
    if model.history.copy_of:
        return _surely_learns(model.history.copy_of)
    if wrapped := models_in(model.contents):
        return all(map(_surely_learns, wrapped))
    if model.is_generic or not model.learns or model.history.learns_by_option:
        return False
    if model.has_unseen_layers and not model.kind.endswith(_HOLD_LAYERS):
        return True
    held = list(model.attributes.values())
    if isinstance(listed := model.contents, Sequence | Mapping):
        held += [*listed.members(), *leaves(listed)]  # one value may stand for several layers
    has_its_own = not model.registry.parameters.isdisjoint(model.always_set)
    return has_its_own or any(_is_a_sure_layer(model, value) for value in held)


def _is_a_sure_layer(whole: Model, value: Value) -> bool:
    """Whether it learns, and is built whenever the whole is. A loop may build none."""
    layers = models_in(value)
    if not layers or len(layers) < len(options_of(value)) or any(not one.parent for one in layers):
        return False
    first, *others = layers
    is_always_built = is_within(whole.history.built_under, first.history.built_under)
    is_optional = not others and (first.history.rivals > 0 or not is_always_built)
    loops = {one.history.built_in for one in layers} - {whole.history.built_in}
    is_optional |= any(loop and loop.is_optional for loop in loops)
    return not is_optional and all(not one.may_be_missing and _surely_learns(one) for one in layers)


def _may_be_quantized(source: SourceModule) -> bool:
    """Whether the layers of its models may be, after which they have no parameters."""
    return source.uses_member(_QUANTIZE)


def _own_weights(snapshot: Snapshot, model: Model) -> Iterator[str]:
    """The paths to the weights that it is sure to have: `.table`, `.fc.weight`."""
    built = model.cls.built if model.cls and model.is_generic else model
    for name, child in dict(built.attributes).items():
        if can_spell(snapshot, model, name) and name in built.always_set:
            if child is WEIGHT:
                yield f".{name}"
            elif isinstance(child, Model | InstanceSummary) and not child.may_be_missing:
                has_one = child.kind.endswith(_HAVE_A_WEIGHT) and not _may_be_swapped(model, name)
                yield from [f".{name}.weight"] * has_one


def _may_be_swapped(model: Model, layer: str) -> bool:
    """By a subclass, a method such as `reset_classifier`, or quantization."""
    if model.cls is None:
        return False
    source = model.cls.module.source
    stores = stores_in(model.cls.module, model.cls, layer) if model.is_generic else ()
    functions = {source.model.scope_of(store) for store in stores}
    return len(functions) > 1 or _may_be_quantized(source)


def may_be_swapped_elsewhere(project: Project, cls: Class, layer: str) -> bool:
    """Whether another file that names the class may put something else in that layer's place."""
    others = (f for f in project.files_with(cls.node.name) if f.path != cls.module.path)
    likely = (f for f in others if f".{layer}" in f.text or _QUANTIZE in f.text)
    modules = filter(None, (project.module(file.path) for file in likely))
    return any(_swaps(module, cls.node.name, layer) for module in modules)


def _swaps(module: SourceModule, cls: str, layer: str) -> bool:
    model = module.model

    def is_of_that_class(store: ast.Attribute) -> bool:
        owner = model.class_of(store) if is_receiver(model, store.value) else None
        return owner is None or any(cls in (identifier(b), attribute_name(b)) for b in owner.bases)

    stores = filter(is_store, model.attributes(layer))
    return _may_be_quantized(module) or any(map(is_of_that_class, stores))
