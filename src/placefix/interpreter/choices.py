"""Joins that keep objects, such as the models that different branches build."""

from __future__ import annotations

from placefix.interpreter.objects import (
    Instance,
    Loader,
    Model,
    is_with_weights,
    models_in,
    place_of,
)
from placefix.interpreter.origins import has_parts
from placefix.interpreter.places import is_chosen, is_on_host
from placefix.interpreter.values import (
    Choice,
    External,
    Other,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    options_of,
    other_type,
)

MOST_OPTIONS = 20


def keeping_objects(first: Value, second: Value) -> Value | None:
    for one, other in ((first, second), (second, first)):
        if isinstance(other, Unknown) and _may_be_a_function(other, beside=one):
            return Choice((*options_of(one), other))
    if known := _known_sibling(first, second) or _known_sibling(second, first):
        return known
    for one, other in ((first, second), (second, first)):
        if isinstance(other, Unknown) and (objects := _own_objects(one)):
            return Choice((*objects, other))  # as in `mask = mask or CausalMask(size)`
        if _is_tuple_of_models(one) and len(models_in(other)) == len(options_of(other)):
            return Choice((one, *options_of(other)))  # a builder that gives some a second model
    return None


def _may_be_a_function(value: Unknown, beside: Value) -> bool:
    """As `getattr(F, name)` is, which has no `.to()`, unlike the loss that another path builds."""
    models = models_in(beside)
    if len(models) < len(options_of(beside)) or value.place or value.is_module:
        return False
    return value.is_looked_up or value.is_from_getattr or all(map(_is_like_a_function, models))


def _is_like_a_function(model: Model) -> bool:
    return (
        model.kind.startswith("torch.nn.")
        and model.cls is None
        and not model.learns
        and model.contents is None
    )


def _is_tuple_of_models(value: Value) -> bool:
    items = value.items if isinstance(value, Sequence) and not value.is_list else None
    return any(map(models_in, items or ()))


def _own_objects(value: Value) -> list[Value]:
    """Those of the project's classes that it may be, if it is nothing else that is known."""
    known = [option for option in options_of(value) if not isinstance(option, Unknown)]
    return known if all(type(one) is Instance and one.cls for one in known) else []


def _known_sibling(known: Value, other: Value) -> Value | None:
    """A branch that cannot be resolved does not erase the model or the loader of one that can."""
    # A wrapper, unlike the model in it, takes inputs from the host.
    is_bare = isinstance(known, Model) and known.contents is None
    is_settled = is_chosen(place_of(known)) or is_with_weights(place_of(known))
    is_moved_alike = is_bare and is_chosen(place_of(other)) and is_settled
    is_loaded_alike = is_bare and has_parts(place_of(other)) and is_on_host(place_of(known))
    is_blank = isinstance(other, Unknown) and (not other.place or is_moved_alike or is_loaded_alike)
    # `torch.load(path).float()` reads like a tensor.
    is_blank |= is_bare and isinstance(other, Tensor) and not other.place
    is_name = isinstance(constant_of(other), str)  # as after `if model == "vae": model = VAE()`
    if not is_name and not (is_blank and other_type(other) in (None, Other.UNBOUND)):
        return None
    options = options_of(known)
    if not all(isinstance(option, Model | Loader) for option in options):
        return None
    for option in options:  # an edit where it is built would miss the other branch
        if isinstance(option, Model):
            option.history.is_patched = True
        elif isinstance(option, Loader):
            option.escapes = True
    return known


def choice_of(first: Value, second: Value) -> Value:
    options = tuple(dict.fromkeys((*options_of(first), *options_of(second))))
    # `torch.cuda.FloatTensor if ... else torch.FloatTensor`: follow the path that has a GPU.
    for option in options:
        if isinstance(option, External) and option.name.startswith("torch.cuda."):
            return option
    _note_rivals(models_in(Choice(options)))
    return Choice(options[:MOST_OPTIONS])


def _note_rivals(models: list[Model]) -> None:
    """Those that different branches built, unlike the layers of one list."""
    for model in models if any(one.history.is_dispatched for one in models) else ():
        model.history.is_patched = True  # a move of what holds them all would undo that
    built = (model.call_site and model.call_site.snapshot for model in models)
    branches = {snapshot.branch for snapshot in built if snapshot}
    if len(branches) != len(models):
        return
    families = [model.family() for model in models]
    for model in models:
        rivals = sum(model not in family for family in families)  # what wraps it is none
        model.history.rivals = max(model.history.rivals, rivals)
        model.history.is_patched |= len(models) > MOST_OPTIONS  # an edit would miss the rest
