"""Calls that make a tensor from sizes, from Python data or from a file."""

from __future__ import annotations

import ast
import re

from placefix.interpreter.arguments import Arguments, Operand
from placefix.interpreter.contents import Path, leaves, map_leaves
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_all, widened
from placefix.interpreter.library import moves
from placefix.interpreter.places import (
    OriginKind,
    Place,
    has_origins,
    is_on_host,
    origins_of,
)
from placefix.interpreter.proofs import is_tensor, was_ever_a_tensor
from placefix.interpreter.values import (
    ARRAY,
    DEFAULT_CPU,
    FALSE,
    NONE,
    NUMBER,
    SHAPE,
    SOME,
    Constant,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from placefix.torchapi import creation

_KEEPS_STORAGE = re.compile(r"lambda (\w+), ?\w+: ?\1")
_WITHOUT_ELEMENTS = re.compile(r"^[\w.]*(ensor\((\[\]|\))|(empty|zeros)\([\[(]?0,?[\])]?[,)])")


def factory(frame: Frame, name: str, arguments: Arguments) -> Value:
    follows = _dtype_source(frame, arguments)
    rank, data = _rank(name, arguments), arguments.get(0, "data", "obj")
    device = arguments.get(None, "device")
    if device not in (None, NONE, DEFAULT_CPU):
        return Tensor(moves.place_named(frame, *arguments.keywords["device"]), rank)
    if "out" in arguments.keywords or any(
        type(s) is not Sequence and s is not SHAPE and _may_name_device(arguments)
        for s in arguments.spread
    ):
        return Tensor((), rank)
    if name in creation.DATA_FACTORIES and isinstance(data, Placed):
        if type(data) is Tensor or is_tensor(data, frame.block):
            return Tensor(data.place, data.rank)
        if name != "torch.tensor" and not follows:  # it may be a tensor, which stays where it is
            return Tensor(data.place)
    if frame.run.default_place:
        return Tensor(frame.run.default_place, rank)
    is_pinned = arguments.get(None, "pin_memory") not in (None, FALSE)
    place = on_host(frame, OriginKind.DELIBERATE if is_pinned else OriginKind.FACTORY, arguments)
    for origin in origins_of(place):
        origin.follows, origin.rank = follows, rank
        origin.is_from_data, origin.is_random = (
            name in creation.DATA_FACTORIES,
            ".rand" in name or name == "torch.normal",
        )
    return Tensor(place, rank)


def _may_name_device(arguments: Arguments) -> bool:
    return any(keyword.arg is None for keyword in getattr(arguments.node, "keywords", ()))


def _dtype_source(frame: Frame, arguments: Arguments) -> Placed | None:
    """The `x` in `torch.zeros(3, dtype=x.dtype)`."""
    operand = arguments.operand(None, "dtype")
    if operand is None or frame.dtype_source is None or frame.dtype_source[1] is not operand[1]:
        return None
    source = frame.dtype_source[0]
    if type(source) is Unknown:
        source.typed_in = frame.block
        is_input = frame.is_in_model and source in frame.variables.values() and not source.held_by
        if source.has_shape or was_ever_a_tensor(source) or (is_input and not source.is_module):
            source.note_array_use()
    return source if source.place and not has_origins(source.place) else None


def on_host(frame: Frame, step: OriginKind, arguments: Arguments) -> Place:
    if arguments.is_indirect:
        return in_container(frame, arguments.node)
    origin = frame.origin(step, arguments.node)
    origin.is_leaf_for_gradients = arguments.get(None, "requires_grad") not in (None, FALSE)
    origin.is_placeholder = bool(_WITHOUT_ELEMENTS.search(frame.file.code(arguments.node)))
    return (origin,)


def in_container(frame: Frame, node: ast.expr) -> Place:
    """The place of a host tensor that is one item of what `node` gives."""
    origin = frame.origin(OriginKind.CONVERSION, node)
    origin.holds_parts, origin.is_whole = True, False
    return (origin,)


def legacy(frame: Frame, name: str, arguments: Arguments) -> Value:
    data = arguments.get(0)
    rank = SOME if data is None or type(data) is Unknown else _rank_of_data(data) or SOME
    if name in creation.LEGACY_CUDA_CONSTRUCTORS:
        is_spelt_out = frame.file.code(arguments.node).startswith(name)
        return Tensor(moves.default_gpu(frame, is_spelt_out=is_spelt_out), rank)
    if type(data) is Tensor:
        return Tensor(data.place if has_origins(data.place) else (), data.rank)
    if name == "torch.Tensor" and frame.run.default_place:
        return Tensor(frame.run.default_place, rank)
    return Tensor(on_host(frame, OriginKind.CONVERSION, arguments), rank)


def like(frame: Frame, name: str, arguments: Arguments) -> Value:
    model, device = arguments.get(0, "input"), arguments.operand(None, "device")
    rank = getattr(model, "rank", None) if name.endswith("_like") else None
    if name == "new_tensor":
        rank = _rank_of_data(arguments.get(1) or NONE)
    elif not name.endswith("_like"):
        rank = _rank_of_size([value for value, _ in arguments.positional[1:2]])
    if device is not None and device[0] is not NONE:
        return Tensor(moves.place_named(frame, *device), rank)
    return Tensor(model.place if isinstance(model, Placed) else (), rank)


def save(frame: Frame, arguments: Arguments) -> Value:
    if (saved := arguments.get(0, "obj", "data")) is not None:
        frame.run.saved[_file_key(frame, arguments.operand(1, "f", "file_or_path"))] = saved
    return NONE


def load(frame: Frame, arguments: Arguments) -> Value:
    saved = frame.run.saved.get(_file_key(frame, arguments.operand(0, "f")))
    location = arguments.operand(1, "map_location")
    if location is not None and location[0] is not NONE:
        is_host = _KEEPS_STORAGE.fullmatch(frame.file.code(location[1])) if location[1] else None
        place = moves.place_named(frame, DEFAULT_CPU if is_host else location[0], location[1])
        saved = saved or join_all(frame.run.saved.values())
    else:  # it comes back where it was saved from
        places = [leaf.place for leaf in leaves(saved or NONE) if type(leaf) is Tensor]
        if not places or not all(map(is_on_host, places)):
            return Unknown()
        place = places[0]
    if has_origins(place):
        place = on_host(frame, OriginKind.CONVERSION, arguments)
        origin = origins_of(place)[0]
        origin.holds_parts = True
        origin.is_whole &= type(saved) not in (Mapping, Sequence)

    def restore(value: Value, _path: Path) -> Value:
        if type(value) is not Tensor:
            return widened(value)
        return Tensor(place, SOME if value.rank is None else value.rank)

    if type(saved) in (Tensor, Sequence) and saved is not None:
        return map_leaves(saved, restore)
    loaded = Unknown(place, SOME)
    if type(saved) is Mapping:
        known = {key: item for key, item in saved.items.items() if type(item) is Tensor}
        loaded.parts = {f"[{key!r}]": restore(item, ()) for key, item in known.items()}
    return loaded


def _file_key(frame: Frame, path: Operand | None) -> object:
    """The same for two expressions that seem to name one file."""
    if path is None or path[1] is None:
        return object()
    return path[0].value if type(path[0]) is Constant else frame.file.code(path[1])


def _rank(name: str, arguments: Arguments) -> int | None:
    if name in creation.FIXED_RANK:
        return creation.FIXED_RANK[name]
    if name in creation.DATA_FACTORIES:
        return _rank_of_data(arguments.get(0, "data", "obj") or NONE)
    if arguments.spread:
        return SOME
    sizes = [value for value, _ in arguments.positional]
    if name in creation.SIZE_ARGUMENT:
        sizes = sizes and [sizes[creation.SIZE_ARGUMENT[name]]]
    if (size := arguments.get(None, "size")) is not None:
        sizes = [size]
    return _rank_of_size(sizes)


def _rank_of_size(sizes: list[Value]) -> int:
    if len(sizes) != 1:
        return len(sizes) or SOME
    if type(size := sizes[0]) is Sequence and size.items is not None:
        return len(size.items)
    return 1 if widened(size) is NUMBER else SOME


def _rank_of_data(data: Value) -> int | None:
    if type(data) is Sequence:
        inner = element_of(data)
        if inner is None or all(type(leaf) is Tensor for leaf in leaves(inner)):
            return SOME
        rank = _rank_of_data(inner)
        return SOME if rank is None or rank == SOME else rank + 1
    if data is ARRAY or data is SHAPE:
        return SOME
    return 0 if widened(data) is NUMBER else None
