"""Where a file assigns an attribute of a class's objects."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.definitions import Class, Namespace
from placefix.semantic.definitions import changes_nothing
from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import attribute_name, is_store
from placefix.semantic.project import Project
from placefix.semantic.scopes import identifier, is_receiver


def stores_in(module: Namespace, cls: Class, name: str) -> Iterator[ast.Attribute]:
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


def is_swapped_elsewhere(project: Project, cls: Class, layer: str) -> bool:
    """Whether another file that names the class may put something else in that layer's place."""
    others = (f for f in project.files_with(cls.node.name) if f.path != cls.module.path)
    likely = (f for f in others if f".{layer}" in f.text or "quantize_dynamic" in f.text)
    modules = filter(None, (project.module(file.path) for file in likely))
    return any(_swaps(module, cls.node.name, layer) for module in modules)


def _swaps(module: SourceModule, cls: str, layer: str) -> bool:
    model = module.model

    def is_of_that_class(store: ast.Attribute) -> bool:
        owner = model.class_of(store) if is_receiver(model, store.value) else None
        return owner is None or any(cls in (identifier(b), attribute_name(b)) for b in owner.bases)

    stores = filter(is_store, model.attributes(layer))
    return module.uses_member("quantize_dynamic") or any(map(is_of_that_class, stores))
