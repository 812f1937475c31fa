"""Groups: the models behind an item of a list or dict, where there is no telling them apart.

A group has one place, but a move of `nets[k]` takes only one member along. That place then holds
for as long as the program picks its member in the same way. Beyond that it is unknown.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, Model, RunningLoop, revealed
from placefix.interpreter.operations.models import relocate
from placefix.interpreter.places import Place, without_provisos
from placefix.interpreter.values import (
    Constant,
    Container,
    Mapping,
    Sequence,
    Unknown,
    Value,
    constant_of,
)
from placefix.semantic.definitions import names_bound
from placefix.semantic.flow import reaching
from placefix.semantic.nodes import contains, receiver_of, same_code, structure
from placefix.semantic.scopes import identifier
from placefix.semantic.search import reachable

_ANY = object()  # a pick that may give another member each time
_SLICE = object()  # of a container of layers, which then stands for its slice too


def note_item(frame: Frame, item: Value, node: ast.expr, *, is_of_subset: bool) -> None:
    """The program takes this item by iterating over `node`."""
    if isinstance(item, Unknown):
        item.is_picked = is_of_subset
    for model in _models_behind(frame, item):
        own = (one for one in frame.state.loops if one.context is frame.context)
        loop = next((one for one in own if contains(one.iterable, node)), None)
        if loop is None:
            _pick(frame, model, _ANY, node)
        elif is_of_subset or loop.is_filtered:
            _pick(frame, model, structure(loop.iterable), node)
        else:
            _visit(frame, model, loop, node)


def note_lookup(
    frame: Frame, item: Value, owner: tuple[Container, ast.expr], key: tuple[Value, ast.expr | None]
) -> None:
    """The program takes this item by its key or position."""
    (container, node), (key_value, key_node) = owner, key
    if isinstance(item, Unknown) and not _is_exact(container, key_value):
        loop = _loop_that_binds(frame, key_node)
        item.is_picked = not (loop and _gives_every_key(loop, container, node, None))
    models = list(_models_behind(frame, item))
    if not models or _is_exact(container, key_value):
        for model in models:
            _forget_partial_move(frame, model, node)
        return
    loop = _loop_that_binds(frame, key_node)
    way = structure(loop.iterable) if loop else _way_of(frame, key_value, key_node)
    for model in models:
        history = model.history
        is_newest = constant_of(key_value) == -1 and history.built_in in frame.state.loops
        if loop and _gives_every_key(loop, container, node, history.built_in):
            _visit(frame, model, loop, node)
        elif is_newest and not history.picks:
            history.visited_by = history.built_in  # which has just appended it
        else:
            _pick(frame, model, way, node)


def _way_of(frame: Frame, key: Value, node: ast.expr | None) -> Hashable:
    if isinstance(key, Constant):
        return key.value
    return _as_computed(frame, node) if node else _ANY


def note_slice(frame: Frame, layers: Model, node: ast.expr) -> None:
    for model in _models_behind(frame, layers):
        _pick(frame, model, _SLICE, node)


def move_member(frame: Frame, model: Model, place: Place, call: ast.expr) -> None:
    """Move a model, or as much of its group as the program has in hand."""
    history, running = model.history, frame.state.loops
    if history.visited_by in running:
        is_partial = is_in_doubt = _skips_passes(frame, history.visited_by)
    elif history.picks:
        is_partial = True
        is_vague = len(history.picks) > 1 or not history.picks.isdisjoint((_ANY, _SLICE))
        is_in_doubt = is_vague or _has_a_name(frame, model)
    else:
        builder, is_in_doubt = history.built_in, False
        is_partial = _skips_passes(frame, builder) if builder in running else builder is not None
    is_news = without_provisos(place) != without_provisos(model.place) or history.is_partly_moved
    relocate(frame, model, () if is_in_doubt and is_news else place, call)
    history.is_partly_moved = is_partial and is_news


def is_one_of_many(frame: Frame, model: Unknown, node: ast.expr) -> bool:
    """Whether a move of a model that is out of sight may leave others of its group behind."""
    loop = next((one for one in frame.state.loops[-1:] if one.context is frame.context), None)
    is_its_item = loop is not None and identifier(node) in names_bound(loop.target)
    return model.is_picked or (is_its_item and _skips_passes(frame, loop))


def _models_behind(frame: Frame, item: Value) -> Iterator[Model]:
    if frame.run.is_program:  # a library leaves it to its callers to place models
        for instance in reachable(_instances_in(item), _held_by):
            if isinstance(instance, Model):
                yield instance


def _instances_in(*values: Value | None) -> list[Instance]:
    held = (revealed(one) for value in values if value for one in leaves(value))
    return [one for one in held if isinstance(one, Instance)]


def _held_by(instance: Instance) -> list[Instance]:
    return _instances_in(*instance.attributes.values(), instance.contents)


def _visit(frame: Frame, model: Model, loop: RunningLoop, node: ast.expr) -> None:
    _forget_partial_move(frame, model, node)
    model.history.visited_by = None if _SLICE in model.history.picks else loop


def _pick(frame: Frame, model: Model, way: Hashable, node: ast.expr) -> None:
    history = model.history
    if way is _ANY or history.picks != {way}:
        _forget_partial_move(frame, model, node)
    history.picks, history.visited_by = history.picks | {way}, None


def _forget_partial_move(frame: Frame, model: Model, node: ast.expr) -> None:
    if model.history.is_partly_moved:
        relocate(frame, model, (), node)


def _is_exact(container: Container, key: Value) -> bool:
    if isinstance(container, Mapping):
        return isinstance(key, Constant) and key.value in container.items
    return isinstance(container, Sequence) and bool(container.items) and isinstance(key, Constant)


def _as_computed(frame: Frame, key: ast.expr) -> Hashable:
    """Equal for the same code, until one of its variables gets another value."""
    syntax = frame.context.module.source.model
    variables = syntax.within(key, ast.Name)
    return frame.context, structure(key), *(tuple(reaching(syntax, one)) for one in variables)


def _loop_that_binds(frame: Frame, key: ast.expr | None) -> RunningLoop | None:
    for loop in reversed(frame.state.loops):
        parts = loop.target.elts if isinstance(loop.target, ast.Tuple) else []
        counter = next(iter(parts), loop.target)
        if key and loop.context is frame.context and same_code(counter, key):
            return loop
    return None


def _gives_every_key(
    loop: RunningLoop, group: Container, node: ast.expr, builder: RunningLoop | None
) -> bool:
    if loop.is_filtered:
        return False
    keys = set(map(constant_of, loop.source.members())) if type(loop.source) is Sequence else set()
    if isinstance(group, Mapping) and group.rest is None and group.items.keys() <= keys:
        return True
    lists = (node, builder.iterable) if builder else (node,)
    return any(same_code(_counted(loop.iterable), _counted(one)) for one in lists)


def _counted(iterable: ast.expr) -> ast.expr:
    """The `nets` of `nets.keys()`, `enumerate(nets)` and `range(len(nets))`."""
    match iterable:
        case ast.Call(ast.Name("range" | "len" | "enumerate" | "list" | "sorted"), [inner], []):
            return _counted(inner)
    return receiver_of(iterable, "keys", "items") or iterable


def _skips_passes(frame: Frame, loop: RunningLoop | None) -> bool:
    is_conditional = loop is not None and len(frame.branch) > len(loop.branch)
    return is_conditional and any(one.mode.is_selective for one in frame.stack())


def _has_a_name(frame: Frame, model: Model) -> bool:
    """Whether the program can reach this one member without a pick."""
    if model.history.built_in not in (None, *frame.state.loops):
        return False  # it stands for all that a loop has built, so a name holds just a pick
    owners = _instances_in(frame.context.receiver)
    scopes = (*(one.variables for one in frame.stack()), *(one.attributes for one in owners))
    return any(model in scope.values() for scope in scopes)
