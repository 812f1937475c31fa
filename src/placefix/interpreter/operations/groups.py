"""Groups: the models behind an item of a list or dict, where there is no telling them apart.

A group has one place, but a move of `nets[k]` takes only one member along. That place then holds
for as long as the program picks its member in the same way. Beyond that it is unknown.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from placefix.interpreter.contents import leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.objects import Instance, Model, RunningLoop
from placefix.interpreter.operations.models import relocate
from placefix.interpreter.places import Place
from placefix.interpreter.values import Constant, Container, Mapping, Sequence, Value, constant_of
from placefix.semantic.nodes import contains, receiver_of, same_code, structure
from placefix.semantic.search import reachable

_ANY = object()  # a pick that may give another member each time


def note_item(frame: Frame, item: Value, node: ast.expr, *, is_of_subset: bool) -> None:
    """The program takes this item by iterating over `node`."""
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
    for model in _models_behind(frame, item):
        loop = _loop_that_binds(frame, key_node)
        if _is_exact(container, key_value):
            _forget_partial_move(frame, model, node)
        elif loop and _gives_every_key(loop, container, node, model):
            _visit(frame, model, loop, node)
        elif constant_of(key_value) == -1 and model.history.built_in in frame.state.loops:
            model.history.visited_by = model.history.built_in  # which has just appended it
        elif loop:
            _pick(frame, model, structure(loop.iterable), node)
        elif isinstance(key_value, Constant):
            _pick(frame, model, key_value.value, node)
        else:
            _pick(frame, model, (frame.context, structure(key_node)) if key_node else _ANY, node)


def move_member(frame: Frame, model: Model, place: Place, call: ast.expr) -> None:
    """Move a model, or as much of its group as the program has in hand."""
    history, running = model.history, frame.state.loops
    if history.visited_by in running:
        is_partial = is_in_doubt = _skips_passes(frame, history.visited_by)
    elif history.picks:
        is_partial = True
        is_in_doubt = len(history.picks) > 1 or _ANY in history.picks or _has_a_name(frame, model)
    else:
        is_partial = history.built_in in running and _skips_passes(frame, history.built_in)
        is_in_doubt = False
    is_news = place != model.place or history.is_partly_moved
    relocate(frame, model, () if is_in_doubt and is_news else place, call)
    history.is_partly_moved = is_partial and is_news


def _models_behind(frame: Frame, item: Value) -> Iterator[Model]:
    if frame.run.is_program:  # a library leaves it to its callers to place models
        for instance in reachable(_instances_in(item), _held_by):
            if isinstance(instance, Model):
                yield instance


def _instances_in(*values: Value | None) -> list[Instance]:
    return [one for value in values if value for one in leaves(value) if isinstance(one, Instance)]


def _held_by(instance: Instance) -> list[Instance]:
    return _instances_in(*instance.attributes.values(), instance.contents)


def _visit(frame: Frame, model: Model, loop: RunningLoop, node: ast.expr) -> None:
    _forget_partial_move(frame, model, node)
    model.history.visited_by = loop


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


def _loop_that_binds(frame: Frame, key: ast.expr | None) -> RunningLoop | None:
    for loop in reversed(frame.state.loops):
        counter = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target
        if key and loop.context is frame.context and same_code(counter, key):
            return loop
    return None


def _gives_every_key(loop: RunningLoop, group: Container, node: ast.expr, model: Model) -> bool:
    if loop.is_filtered:
        return False
    keys = set(map(constant_of, loop.source.members())) if type(loop.source) is Sequence else set()
    if isinstance(group, Mapping) and group.rest is None and group.items.keys() <= keys:
        return True
    builder = model.history.built_in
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
