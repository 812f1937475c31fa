"""Tries out a trainer that a configuration file may build, if it leaves a model on the host."""

from __future__ import annotations

from collections.abc import Iterator

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.definitions import Class, Function, Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, is_with_weights, models_in
from placefix.interpreter.operations.escapes import lose_sight_of
from placefix.interpreter.operations.setters import is_reassigned
from placefix.interpreter.values import Unknown
from placefix.semantic.definitions import attributes_used, receivers_in


def try_out(frame: Frame, trainer: Instance, cls: Class) -> None:
    """Call each public method on what `__init__` has just built."""
    left = {
        name: model.call_site.node
        for name, value in trainer.attributes.items()
        for model in models_in(value)
        if model.has_weights and model.call_site and is_with_weights(model.place)
    }
    placed = {name for name in left if _may_be_placed_later(cls, name)}
    if placed == left.keys():
        return
    for name in [name for name in trainer.attributes if is_reassigned(cls, name) or name in placed]:
        lose_sight_of(trainer.attributes[name])
        trainer.attributes[name] = Unknown()
    for method in (one for one in _methods(cls) if one.is_public and one.takes_a_receiver):
        with frame.in_a_branch():
            unknown = Arguments(next(iter(left.values())), [], {}, [Unknown()], is_indirect=True)
            frame.call(Method(trainer, method.name, method), unknown)


def _methods(cls: Class) -> Iterator[Function]:
    names = dict.fromkeys(name for base in cls.lineage for name in base.members)
    return filter(None, map(cls.method, names))


def _may_be_placed_later(cls: Class, name: str) -> bool:
    """By a subclass too, or by a base class that is out of sight."""
    family = (one for member in (cls, *cls.subclasses) for one in _methods(member))
    later = [one.node for one in family if one is not cls.method("__init__")]
    moved = (one for node in later for verb in ("to", "cuda") for one in receivers_in(node, verb))
    is_moved = any(name in attributes_used(one) for one in moved)
    return is_moved or is_reassigned(cls, name) or cls.may_be_a_model or bool(cls.method("cuda"))
