"""`torch.save` and `torch.load`: a tensor comes back on the device that it was saved from."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import Keys, leaves, map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import join_all
from placefix.interpreter.objects import Weights, is_moved_model, models_in
from placefix.interpreter.operations.creation import on_host
from placefix.interpreter.operations.departures import note_save
from placefix.interpreter.operations.devices import place_named
from placefix.interpreter.operations.escapes import lose_sight_of
from placefix.interpreter.operations.models import copy_of
from placefix.interpreter.origins import Conversion, history_of
from placefix.interpreter.places import is_chosen, is_on_host, may_be_on_host
from placefix.interpreter.values import (
    DEFAULT_CPU,
    NONE,
    SOME,
    Constant,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
    widened,
)
from placefix.semantic.nodes import structure


def save(frame: Frame, _name: str, arguments: Arguments) -> Value:
    note_save(frame)
    saved = arguments.get(0, "obj", "data")
    for leaf in leaves(saved or NONE):  # whoever reads the file gets it where it is now
        if isinstance(leaf, Tensor) and is_on_host(leaf.place) and not _is_from_weights(leaf):
            lose_sight_of(leaf)
    if copy := _copy_of_moved(frame, saved, arguments):
        saved = copy  # a later move does not reach the file
    elif models_in(saved):  # it may replace any of those, under another spelling
        files, saved = frame.state.saved, Unknown()
        files.update({key: saved for key, old in files.items() if models_in(old)})
    if saved is not None:
        frame.state.saved[_file_key(arguments.operand(1, "f", "file_or_path"))] = saved
    return NONE


def _copy_of_moved(frame: Frame, value: Value | None, call: Arguments) -> Value | None:
    """Of a model on a device, or of whichever one an option picks."""
    if value is None or not all(map(is_moved_model, options_of(value))):
        return None
    return join_all(copy_of(frame, model, call) for model in models_in(value))


def _is_from_weights(tensor: Tensor) -> bool:
    return any(isinstance(one, Weights) for one in history_of(tensor.place))


def load(frame: Frame, name: str, arguments: Arguments) -> Value:
    saved = frame.state.saved.get(_file_key(arguments.operand(0, "f")))
    if not arguments.get(1, "map_location") and (copy := _copy_of_moved(frame, saved, arguments)):
        return copy
    location, node = arguments.operand(1, "map_location") or (NONE, None)
    if location is not NONE:
        place = place_named(frame, DEFAULT_CPU if _keeps_storage(node) else location, node)
        saved = saved or join_all(frame.state.saved.values())
    else:
        places = [leaf.place for leaf in leaves(saved or NONE) if isinstance(leaf, Tensor)]
        is_on_device = isinstance(saved, Tensor) and is_chosen(saved.place)
        if not places or not (is_on_device or all(map(is_on_host, places))):
            return Unknown(result_of=(name,))
        place = places[0]
    if may_be_on_host(place):
        place = (origin := on_host(frame, Conversion, arguments),)
        origin.has_parts = True
        origin.is_whole &= not isinstance(saved, Mapping | Sequence)

    def restore(value: Value, _keys: Keys) -> Value:
        if not isinstance(value, Tensor):
            return widened(value)
        if not value.is_certain:  # such as a best score, which starts as a number
            return Tensor(place, value.rank).as_doubtful(value.alternative)
        return Tensor(place, SOME if value.rank is None else value.rank)

    if isinstance(saved, Tensor | Sequence):
        return map_leaves(saved, restore)
    items = saved.items.items() if isinstance(saved, Mapping) else ()
    parts = {f"[{key!r}]": restore(item, ()) for key, item in items if isinstance(item, Tensor)}
    return Unknown(place, SOME, parts=parts, result_of=(name,))


def _keeps_storage(location: ast.expr | None) -> bool:
    """Whether it is `lambda storage, location: storage`, which leaves all on the host."""
    match location:
        case ast.Lambda(ast.arguments(args=[first, _]), ast.Name(result)):
            return result == first.arg
    return False


def _file_key(path: Operand | None) -> object:
    """The same for two expressions that seem to name one file."""
    if path is None or path[1] is None:
        return object()
    return path[0].value if isinstance(path[0], Constant) else structure(path[1])
