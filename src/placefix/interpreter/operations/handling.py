"""Notes on what a program does with a model, which an edit would have to survive."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.clues import ANY_NAME, Clue, Deed
from placefix.interpreter.definitions import Class
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Model, Product, Weights, models_in
from placefix.interpreter.origins import origins_in
from placefix.interpreter.places import is_on_host
from placefix.interpreter.values import Unknown, Value
from placefix.semantic.definitions import attributes_assigned


def note_use_of_buffers(model: Model) -> None:
    for member in model.family():
        (member.history.copy_of or member).history.minds_buffers = True


def note_reading(frame: Frame, value: Value) -> None:
    """The program gets at the weights of these models, or of those that a tensor belongs to."""
    owners = (one.model for one in origins_in(value) if isinstance(one, Weights))
    for model in (*models_in(value), *owners):
        if is_on_host(model.place):
            model.history.read_at += (frame.now(),)


def note_surgery(frame: Frame, owner: Value | None, layer: Value) -> None:
    """A program puts a layer into a model under a computed name, which may be any other's."""
    is_built = isinstance(owner, Model) and owner.cls and not frame.context.is_building(owner)
    if frame.run.is_program and models_in(layer) and (is_built or isinstance(owner, Unknown)):
        frame.observations.clues.add(Clue(Deed.REPLACES_A_WEIGHT, ANY_NAME))
    whole = owner.layer_of if isinstance(owner, Unknown) else owner
    if isinstance(whole, Model) and models_in(layer):
        note_patch(frame, whole)


def replaces_weights(code: ast.AST) -> bool:
    """Whether a function or a loop, which gets each layer, may give it other weights."""
    body = code.body if isinstance(code, ast.FunctionDef | ast.For) else []
    return not attributes_assigned(body).isdisjoint(("data", "weight", "bias"))


def note_patch(frame: Frame, model: Model) -> None:
    """New parts would undo a move where it is built, but no move may follow its optimizer."""
    is_open = not model.history.optimizers and not frame.context.is_building(model)
    model.history.is_patched |= is_open and is_on_host(model.place)


def note_models_given(frame: Frame, arguments: Arguments) -> None:
    """PyTorch's helpers may cast, copy or empty the buffers of a model that they take or build."""
    for value, _ in arguments:
        for model in models_in(value):
            note_use_of_buffers(model)
        if isinstance(value, Product) or (isinstance(value, Class) and value.kind.is_model):
            frame.observations.clues.add(Clue(Deed.MINDS_BUFFERS))
