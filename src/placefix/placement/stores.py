"""Where a file assigns an attribute of a class's objects."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.definitions import Class, Namespace
from placefix.semantic.definitions import changes_nothing
from placefix.semantic.nodes import is_store
from placefix.semantic.scopes import is_receiver


def stores_in(module: Namespace, cls: Class, name: str) -> Iterator[ast.Attribute]:
    """The assignments in a file that may set this attribute on an object of this class."""
    model = module.source.model
    classes = (value for value in module.variables.values() if isinstance(value, Class))
    unrelated = {one.node for one in classes if cls not in one.lineage and one not in cls.lineage}
    for node in filter(is_store, model.attributes(name)):
        is_of_another = is_receiver(model, node.value) and model.class_of(node) in unrelated
        if not is_of_another and not changes_nothing(model.parent[node]):
            yield node
