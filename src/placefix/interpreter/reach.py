"""What code at a point can name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import Instance, Model, holds_model, models_in
from placefix.interpreter.values import Mapping, Value
from placefix.semantic.scopes import is_private


def can_spell(snapshot: Snapshot, owner: Instance, attribute: str) -> bool:
    """Whether `owner.attribute` means it here. Python mangles a `__name` for each class."""
    if not is_private(attribute):
        return attribute.isidentifier()
    cls = snapshot.function and snapshot.function.owner
    return cls is not None and cls is owner.cls and len(cls.lineage) == 1


def sure_names(snapshot: Snapshot) -> Iterator[tuple[str, Value]]:
    """Variables, the models in dicts, and the attributes that `self` has by then on every path."""
    return _names(snapshot, lambda owner: (a for a in owner.attributes if a in owner.always_set))


def _names(
    snapshot: Snapshot, attributes: Callable[[Instance], Iterable[str]]
) -> Iterator[tuple[str, Value]]:
    for name, value in snapshot.variables.items():
        yield name, value
        if isinstance(value, Instance) and value is snapshot.context.receiver:
            for attribute in (a for a in attributes(value) if can_spell(snapshot, value, a)):
                if held := value.value_at(attribute, snapshot.time):
                    yield f"{name}.{attribute}", held
        for key, item in value.items.items() if isinstance(value, Mapping) else ():
            if isinstance(key, str) and key.isidentifier() and models_in(item):
                yield f"{name}[{snapshot.file.quote}{key}{snapshot.file.quote}]", item


def name_of(model: Model, snapshot: Snapshot) -> str | None:
    """The code for a model at a point."""
    visible = (snapshot.globals or {}) | dict(_names(snapshot, lambda owner: owner.attributes))
    return next((name for name, value in visible.items() if holds_model(value, model)), None)
