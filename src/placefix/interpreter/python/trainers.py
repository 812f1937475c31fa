"""Tries out a trainer that a configuration file may build, if it moves only some of its models."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.interpreter.arguments import unseen
from placefix.interpreter.definitions import Class, Function, Method
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, is_with_weights, models_in
from placefix.interpreter.operations.escapes import lose_sight_of
from placefix.interpreter.operations.setters import is_reassigned
from placefix.interpreter.places import is_off_host
from placefix.interpreter.values import Unknown
from placefix.semantic.nodes import attribute_name


def try_out(frame: Frame, trainer: Instance, cls: Class) -> None:
    """Call each public method on what `__init__` has just built."""
    held = [one for value in trainer.attributes.values() for one in models_in(value)]
    moved = (one for one in held if is_off_host(one.place) and () in one.history.first_moves)
    if cls.may_be_a_model or not any(moved) or _moves_models_by_other_names(cls):
        return  # its models are placed somewhere else
    if cls.module.role.computes_on_host:
        return  # which one of them may be meant for
    open_to_others = [name for name in trainer.attributes if _may_be_placed_later(cls, name)]
    for name in open_to_others:
        lose_sight_of(trainer.attributes[name])
        trainer.attributes[name] = Unknown()
    if not any(model.has_weights and is_with_weights(model.place) for model in held):
        return
    nowhere = ast.copy_location(ast.Constant(None), frame.statement)
    for method in _public_methods(cls):
        with frame.in_a_branch():
            frame.call(Method(trainer, method.name, method), unseen(nowhere))


def _public_methods(cls: Class) -> Iterator[Function]:
    names = dict.fromkeys(name for base in cls.lineage for name in base.members)
    methods = filter(None, map(cls.method, names))
    return (one for one in methods if one.is_public and one.takes_a_receiver)


def _moves_models_by_other_names(cls: Class) -> bool:
    """As a loop with a `net.to(device)` does. Only a model's move is of use as a statement."""
    for model in (base.module.source.model for base in cls.lineage):
        moves = (one for one in model.attributes("to", "cuda") if isinstance(one.value, ast.Name))
        if any(map(model.as_statement, filter(None, map(model.call_of, moves)))):
            return True
    return False


def _may_be_placed_later(cls: Class, name: str) -> bool:
    """By a method, or by other code in its file or in those of its bases."""
    models = (base.module.source.model for base in cls.lineage)
    moves = (move for model in models for move in model.attributes("to", "cuda", "cpu"))
    return is_reassigned(cls, name) or any(attribute_name(move.value) == name for move in moves)
