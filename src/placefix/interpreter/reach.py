"""What code at a point can name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.objects import Instance, Model, holds_model
from placefix.interpreter.values import Value


def sure_names(snapshot: Snapshot) -> Iterator[tuple[str, Value]]:
    """The variables, and the attributes that `self` has by then on every path."""
    return _names(snapshot, lambda owner: (a for a in owner.attributes if a in owner.always_set))


def _names(
    snapshot: Snapshot, attributes: Callable[[Instance], Iterable[str]]
) -> Iterator[tuple[str, Value]]:
    for name, value in snapshot.variables.items():
        yield name, value
        if isinstance(value, Instance) and value is snapshot.context.receiver:
            for attribute in filter(str.isidentifier, attributes(value)):
                if held := value.value_at(attribute, snapshot.time):
                    yield f"{name}.{attribute}", held


def name_of(model: Model, snapshot: Snapshot) -> str | None:
    """The code for a model at a point."""
    visible = (snapshot.globals or {}) | dict(_names(snapshot, lambda owner: owner.attributes))
    return next((name for name, value in visible.items() if holds_model(value, model)), None)
