"""Lists and dicts, and their methods."""

from __future__ import annotations

import ast

from placefix.interpreter.arguments import Arguments, indirect
from placefix.interpreter.contents import leaves
from placefix.interpreter.definitions import Function
from placefix.interpreter.frames import Frame
from placefix.interpreter.joins import element_of, join, join_all, join_optional
from placefix.interpreter.objects import Instance, Model, place_of
from placefix.interpreter.operations import groups
from placefix.interpreter.operations.escapes import lose_sight_of, note_kept, overridable
from placefix.interpreter.operations.iteration import item_of
from placefix.interpreter.origins import beginnings_of, origins_in, was_sent_to_host
from placefix.interpreter.places import is_chosen
from placefix.interpreter.proofs import one_of
from placefix.interpreter.values import (
    NONE,
    SLICE,
    TEXT,
    Constant,
    Container,
    Insertion,
    Mapping,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    is_certain,
    other_type,
)
from placefix.model.changes import ContainerKind
from placefix.semantic.nodes import receiver_of
from placefix.torchapi.names import names

_MOST_KEPT_APART = 6
_BUILTINS: dict[type, ContainerKind] = {
    ast.List: "list",
    ast.ListComp: "list",
    ast.Tuple: "tuple",
    ast.DictComp: "dict",
}
_ONLY_READS = names("items values keys get copy index count")


def builtin_made_by(display: ast.expr) -> ContainerKind | None:
    return _BUILTINS.get(type(display))


def inserted(frame: Frame, value: Value, node: ast.expr | None) -> Value:
    """Note where a device tensor goes into a container, in case the whole is read on the host."""
    note_kept(frame, value)
    if isinstance(node, ast.Name) and frame.caller and other_type(value):
        frame.observations.unconvertible.add((frame.run.entry, node))
    if not isinstance(value, Tensor) or node is None or not is_chosen(value.place):
        return value
    if isinstance(frame.statement, ast.AugAssign) and node is frame.statement.value:
        return value  # `node` is only a term of it
    stored = value.at(value.place)
    stored.insertions = (insertion_of(frame, node, value, is_certain=value.is_certain),)
    return stored


def insertion_of(frame: Frame, node: ast.expr, value: Tensor, *, is_certain: bool) -> Insertion:
    rank = None if value.may_be_broadcast else value.rank
    made = Insertion(frame.file, node, rank, value.has_graph, is_certain)
    frame.observations.insertions.append(made)
    return made


def record(fields: tuple[str, ...], arguments: Arguments) -> Sequence:
    """A new namedtuple."""
    items = [arguments.get(position, name) or Unknown() for position, name in enumerate(fields)]
    return Sequence(items, fields=fields)


def append(sequence: Sequence, value: Value) -> None:
    sequence.is_changed = True
    keep_apart(sequence, [*sequence.kinds(), value])
    sequence.items, sequence.rest = None, join_optional(element_of(sequence), value)


def keep_apart(sequence: Sequence, members: list[Value]) -> None:
    sequence.appended = tuple(members) if len(members) <= _MOST_KEPT_APART else ()


def reorder(sequence: Sequence) -> None:
    """Its items are still among those that it had, but no longer at known positions."""
    sequence.items, sequence.rest, sequence.is_changed = None, element_of(sequence), True


def extend(frame: Frame, sequence: Sequence, source: Value, node: ast.expr) -> None:
    if isinstance(source, Sequence) and element_of(source) is None:
        return
    item = item_of(frame, source, node)
    if isinstance(source, Tensor) and isinstance(item := inserted(frame, item, node), Tensor):
        for insertion in item.insertions:
            insertion.rank = source.rank
    append(sequence, item)


def index_in(sequence: Sequence, key: Value) -> int | None:
    """The position of the one item that `key` picks, if that is known."""
    index, size = constant_of(key), len(sequence.items or ())
    return index if type(index) is int and -size <= index < size else None


def put(frame: Frame, owner: Value, key: Value, value: Value, source: ast.expr | None) -> None:
    value = inserted(frame, value, source)
    is_any_key = not isinstance(key, Constant)
    if isinstance(owner, Container):
        owner.is_changed = True
    # `batch[key] = batch[key].to(device)` in a loop leaves nothing behind on the host.
    is_a_move = is_any_key and is_chosen(place_of(value)) and _had_an_item_moved(frame, owner)
    for origin in origins_in(owner) if is_a_move else ():
        origin.note_move()
    is_converted = (
        is_any_key
        and (key is SLICE or not any(isinstance(leaf, Placed) for leaf in leaves(value)))
        and any(isinstance(leaf, Tensor) for leaf in leaves(owner))
    )
    if (is_a_move and frame.mode.is_selective) or is_converted:
        _forget_items(owner)
    elif isinstance(owner, Sequence):
        if owner.items and (index := index_in(owner, key)) is not None:
            owner.items = list(owner.items)
            owner.items[index] = _replaced(frame, owner.items[index], value)
        elif owner.items and is_a_move:
            owner.items = [join(old, value) for old in owner.items]
        else:
            append(owner, value)
            if was_sent_to_host(place_of(value)):  # in place of one that was on the device
                owner.appended = ()
    elif isinstance(owner, Mapping) and isinstance(key, Constant):
        old = owner.items.get(key.value)
        owner.items[key.value] = _replaced(frame, old, value) if old else value
    elif isinstance(owner, Mapping):
        owner.items = {name: join(old, value) for name, old in owner.items.items()}
        owner.rest = join_optional(owner.rest, value)


def _replaced(frame: Frame, old: Value, new: Value) -> Value:
    """A path that skips this store keeps the old item, unless it does not make that either."""
    made_in = {origin.snapshot.branch for origin in beginnings_of(place_of(old))}
    is_moved = bool(made_in) and frame.state.gpu_checks.issuperset(frame.branch)
    return new if not frame.branch or is_moved or made_in == {frame.branch} else join(old, new)


def share_new_keys(item: Mapping, source: Sequence) -> None:
    """What a loop has stored in its variable is in each of the dicts that this stood for."""
    for member in source.members():
        if isinstance(member, Mapping):
            member.items = item.items | member.items


def _had_an_item_moved(frame: Frame, owner: Value) -> bool:
    own = set(origins_in(owner))
    moved = (o for o in (*own, *frame.notes.origins.values()) if own and o.usage.is_moved)
    return any(not own.isdisjoint(origin.upstream()) for origin in moved)


def _forget_items(owner: Value) -> None:
    """Some items were replaced, and there is no telling which."""
    lose_sight_of(owner)
    if isinstance(owner, Sequence):
        owner.items, owner.rest, owner.appended = None, Unknown(), ()
    elif isinstance(owner, Mapping):
        owner.items, owner.rest = {}, Unknown()


def to_list(frame: Frame, source: Value, node: ast.expr) -> Sequence:
    if isinstance(source, Sequence):
        items = source.items and list(source.items)
        return Sequence(items, source.rest, is_list=True, is_subset=source.is_subset)
    return Sequence(None, item_of(frame, source, node), is_list=True)


def call_method(
    frame: Frame, receiver: Sequence | Mapping, name: str, arguments: Arguments
) -> Value:
    receiver.is_changed |= name not in _ONLY_READS
    if isinstance(receiver, Sequence):
        return _sequence_method(frame, receiver, name, arguments)
    if name in ("items", "values", "keys"):
        return _view(receiver, name)
    if name in ("get", "pop", "setdefault"):
        found = _look_up(frame, receiver, name, arguments)
        key = arguments.operand(0) or (NONE, None)
        groups.note_lookup(
            frame, found, (receiver, receiver_of(arguments.node, name) or arguments.node), key
        )
        return found
    if name == "update":
        _update(receiver, arguments)
        return NONE
    if name == "copy":
        return Mapping(dict(receiver.items), receiver.rest, receiver.is_of_a_subclass)
    return Unknown()


def call_key(frame: Frame, items: Value | None, arguments: Arguments) -> None:
    """The `key=` of `sorted` or `max` gets each item."""
    key = arguments.get(None, "key")
    if frame.run.is_program and isinstance(key, Function) and isinstance(items, Sequence):
        frame.call(key, indirect(arguments.node, element_of(items) or Unknown()))


def _sequence_method(frame: Frame, receiver: Sequence, name: str, arguments: Arguments) -> Value:
    last, node = arguments.positional[-1] if arguments.positional else (NONE, None)
    if name in ("append", "add", "insert", "appendleft"):
        is_first_object = type(last) is Instance and not receiver.members()
        is_first_other = other_type(last) and any(map(is_certain, receiver.members()))
        frame.state.retypings += bool(is_first_object or is_first_other) and frame.run.is_program
        append(receiver, inserted(frame, last, node))
    elif name == "extend":
        extend(frame, receiver, last, node or arguments.node)
    elif name in ("pop", "popleft", "sort", "reverse", "remove", "clear"):
        reorder(receiver)
        call_key(frame, receiver, arguments)
        return one_of(item_of(frame, receiver, arguments.node)) if name.startswith("pop") else NONE
    elif name == "__next__":  # of a generator
        return item_of(frame, receiver, arguments.node)
    else:
        return to_list(frame, receiver, arguments.node) if name == "copy" else Unknown()
    return NONE


def _view(mapping: Mapping, name: str) -> Sequence:
    def shown(key: Value, value: Value) -> Value:
        return value if name == "values" else key if name == "keys" else Sequence([key, value])

    if mapping.rest is None:
        return Sequence([shown(Constant(key), value) for key, value in mapping.items.items()])
    joined = join_all(mapping.members()) or Unknown()
    if name != "keys":  # whatever takes the view may register, or move, a model that it hides
        hidden = set(leaves(mapping)).difference(leaves(joined))
        lose_sight_of(Sequence([one for one in hidden if type(one) is Model]))
    return Sequence(None, shown(TEXT, joined))


def _look_up(frame: Frame, mapping: Mapping, name: str, arguments: Arguments) -> Value:
    key, default = arguments.get(0), arguments.get(1) or NONE
    known = mapping.items.get(key.value) if isinstance(key, Constant) else element_of(mapping)
    if name == "setdefault" and key is not None and known is None:
        put(frame, mapping, key, default, None)
    if known is not None and isinstance(key, Constant):
        return mapping.items.pop(key.value) if name == "pop" and not frame.branch else known
    if known is None and mapping.rest is None:
        return default
    return join(known or Unknown(place_of(mapping.rest)), default)


def _update(mapping: Mapping, arguments: Arguments) -> None:
    mapping.items |= {key: value for key, (value, _) in arguments.keywords.items()}
    if isinstance(other := arguments.get(0), Mapping):
        if (any_item := other.rest) is not None:  # which may replace each
            mapping.items = {key: join(old, any_item) for key, old in mapping.items.items()}
        mapping.items |= other.items
        mapping.rest = join_optional(mapping.rest, other.rest)
    elif other is not None:
        mapping.items = {key: overridable(old) for key, old in mapping.items.items()}
        mapping.rest = join_optional(mapping.rest, Unknown())
