"""What iterating over a value yields."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join_all
from placefix.interpreter.library import host, loaders, parts
from placefix.interpreter.places import OriginKind, origins_of
from placefix.interpreter.python import classes, functions
from placefix.interpreter.values import (
    NUMBER,
    SHAPE,
    TEXT,
    Choice,
    Function,
    Instance,
    IterableWrapper,
    Loader,
    Mapping,
    Method,
    Sequence,
    Tensor,
    Unknown,
    Value,
)


def item_of(frame: Frame, source: Value, node: ast.expr) -> Value:
    if type(source) is Sequence:
        return element_of(source) or Unknown()
    if type(source) is Unknown:
        for origin in origins_of(source.place):
            origin.is_whole &= (
                origin.step is OriginKind.BATCH
            )  # it may be a list, which has no `.to()`
        return parts.part_of(frame, source, "<any>", is_item=True)
    if type(source) is Tensor:
        rank = source.rank - 1 if source.rank and source.rank > 0 else None
        return Tensor(source.place, rank, source.has_graph)
    if type(source) is IterableWrapper:
        return _item_of_stream(frame, source, node)
    if type(source) is Loader:
        return loaders.batch_of(frame, source, node)
    if type(source) is Choice:
        return join_all(item_of(frame, option, node) for option in source.options) or Unknown()
    if type(source) is Instance:
        return _item_of_instance(frame, source, node)
    return NUMBER if source is SHAPE else TEXT if type(source) is Mapping else Unknown()


def _item_of_stream(frame: Frame, stream: IterableWrapper, node: ast.expr) -> Value:
    # A batch is traced to the argument that names its loader, where that is still at hand.
    is_here = stream.node is node or (
        node.lineno <= stream.node.lineno <= (node.end_lineno or 0)
        and any(n is stream.node for n in ast.walk(node))
    )
    nodes = stream.node.args if is_here and len(stream.node.args) >= len(stream.sources) else []
    items = [
        item_of(frame, source, nodes[index] if nodes else node)
        for index, source in enumerate(stream.sources)
    ]
    for source in stream.sources if not nodes else ():
        if type(source) is Loader:
            source.batches[-1].is_whole = False  # `node` is the stream, not the loader
    if stream.kind == "builtins.zip":
        return Sequence(items)
    item = join_all(items) or Unknown()
    if stream.kind == "builtins.enumerate":
        return Sequence([NUMBER, item])
    return loaders.moved_batch(item, stream.place) if stream.place else item


def _item_of_instance(frame: Frame, source: Instance, node: ast.expr) -> Value:
    method = classes.find_member(source.cls, "__iter__") if source.cls else None
    if type(method) is Function:
        items = functions.call(frame, Method(source, method.name, method), Arguments(node, []))
        return Unknown() if type(items) is Instance else item_of(frame, items, node)
    if source.is_module and source.contents is not None:
        return item_of(frame, source.contents, node)
    return source if source.kind == host.AXES else Unknown()


def any_item(frame: Frame, arguments: Arguments) -> Value:
    """One of the values in the `*` and `**` arguments that could not be told apart."""
    items = (
        element_of(spread) or Unknown()
        if type(spread) is Mapping
        else item_of(frame, spread, arguments.node)
        for spread in arguments.spread
    )
    return join_all(items) or Unknown()
