"""Data from out of sight is on the host, if the program goes on to move what came with it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import inferred_batch, models_in, place_of
from placefix.interpreter.places import is_chosen, may_be_on_host
from placefix.interpreter.values import SOME, Unknown, Value, is_device
from placefix.semantic.caching import remembered
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import argument, field_name, method_of, receiver_of, same_code
from placefix.semantic.sources import bound_together, sources_of


def as_host_data(frame: Frame, value: Value, target: ast.Name) -> Value:
    """What a program gives a variable, as far as the rest of its function shows where that is."""
    if type(value) is not Unknown or frame.is_in_model:
        return value
    is_placed = is_chosen(value.place) or may_be_on_host(value.place) or value.held_by
    may_be_data = not (value.is_module or value.is_output or value.layer_of)
    may_be_data &= not models_in(frame.variables.get(target.id))  # as in `net = quantise(net)`
    if is_placed or not may_be_data or not frame.context.module.role.moves_things:
        return value
    moves = _moves_beside(frame.context.module.source.model).get(target, ())
    if not any(_is_to_a_device(frame, move) for move in moves):
        return value
    batch = inferred_batch(target, frame.snapshot())
    frame.observations.origins.append(batch)
    return Unknown((batch,), SOME, has_shape=value.has_shape, alternative=value.alternative)


def _is_to_a_device(frame: Frame, move: ast.Call) -> bool:
    """Not `x.to(torch.float32)`."""
    match argument(move, 0, "device"):
        case _ if method_of(move) == "cuda":
            return True
        case ast.Name(name):
            value = frame.variables.get(name) or frame.context.module.variables.get(name)
            return is_device(value) and not may_be_on_host(place_of(value))
        case given:
            return given is not None and field_name(given) == "device"


@remembered
def _moves_beside(model: SemanticModel) -> dict[ast.Name, list[ast.Call]]:
    """For each target, the moves of a part of its value, or of one that is unpacked with it."""
    found = defaultdict(list)
    for move in filter(None, map(model.call_of, model.attributes("to", "cuda"))):
        moved = receiver_of(move, "to", "cuda")
        # Only a model's move is of any use as a statement.
        for source in sources_of(model, moved) if moved and not model.as_statement(move) else ():
            together = bound_together(model, source.binding)
            for target in together or [source.binding] * source.is_indexed:
                found[target].append(move)
        for target in _taken_from_the_same(model, moved) if moved else ():
            found[target].append(move)
    return found


def _taken_from_the_same(model: SemanticModel, moved: ast.expr) -> Iterator[ast.Name]:
    """The `y` of `y = data["y"]`, in the block of `x = data["x"].cuda()`."""
    if not isinstance(moved, ast.Subscript):
        return
    for statement in model.block_of(model.statement_of(moved)):
        match statement:
            case ast.Assign([ast.Name() as target], ast.Subscript(whole)):
                yield from [target] * same_code(whole, moved.value)
