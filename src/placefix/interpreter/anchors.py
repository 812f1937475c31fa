"""Finds code that names a device at a point: `device`, `x.device`, `self.fc.weight.device`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from weakref import WeakKeyDictionary

from placefix.interpreter.causes import is_being_built
from placefix.interpreter.facts import Facts
from placefix.interpreter.frames import Snapshot
from placefix.interpreter.places import (
    Accelerator,
    Origin,
    Place,
    has_origins,
    is_chosen,
    with_peers,
)
from placefix.interpreter.proofs import has_a_device, is_within
from placefix.interpreter.python import classes
from placefix.interpreter.values import (
    WEIGHT,
    Class,
    Device,
    Import,
    Instance,
    Mapping,
    Namespace,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
)

_DEEPEST_PATH = 2
_HAVE_A_WEIGHT = ("Linear", "Conv1d", "Conv2d", "Conv3d", "Embedding")


class Source(IntEnum):
    """What an anchor is read from, best first."""

    DEVICE = 0
    PARAMETER = 1
    STORED_DEVICE = 2
    GLOBAL_DEVICE = 3
    LITERAL = 4
    TENSOR = 5
    STORED_TENSOR = 6
    WEIGHTS = 7
    GLOBAL_WEIGHTS = 8


@dataclass(frozen=True, slots=True)
class Anchor:
    code: str
    source: Source
    place: Place
    is_bare_cuda: bool = False  # the program moves things with `.cuda()`

    @property
    def move(self) -> str:
        return ".cuda()" if self.is_bare_cuda else f".to({self.code})"

    @property
    def is_fixed(self) -> bool:
        """Whether it names the same device whoever calls the function."""
        return self.source in (Source.GLOBAL_DEVICE, Source.LITERAL, Source.GLOBAL_WEIGHTS)


def anchors_for(snapshot: Snapshot, place: Place) -> list[Anchor]:
    """The ways to name `place` at this point, best first."""
    peers = with_peers(place)
    is_named = any(type(root) is Accelerator for root in peers)
    ranked: list[tuple[tuple[int, ...], Anchor]] = []
    for anchor in (*anchors_in(snapshot), *_literals(snapshot, place)):
        shared = [index for index, root in enumerate(place) if root in anchor.place]
        is_sometimes_host = has_origins(anchor.place)
        if is_sometimes_host and (len(shared) < len(place) or is_chosen(place)):
            continue
        is_named_too = any(type(root) is Accelerator and root.used for root in anchor.place)
        if shared or peers.intersection(anchor.place) or (is_named and is_named_too):
            # A plain variable that the device is only inferred for beats a long path to it.
            is_roundabout = anchor.source >= Source.STORED_TENSOR
            is_inferred = not shared and anchor.source is not Source.DEVICE
            order = (
                is_sometimes_host,
                is_roundabout,
                is_inferred,
                anchor.source,
                min(shared, default=len(place)),
            )
            steps = anchor.code.count(".") + anchor.code.count("[")
            ranked.append(((*order, steps), anchor))
    return [anchor for _, anchor in sorted(ranked, key=lambda pair: pair[0])]


def anchors_in(snapshot: Snapshot) -> Iterator[Anchor]:
    """The expressions that are sure to evaluate to a known device at this point."""
    return (anchor for anchor in _devices_in(snapshot) if anchor.place)


def _devices_in(snapshot: Snapshot) -> Iterator[Anchor]:
    function = snapshot.frame.function
    parameters = (
        {arg.arg for arg in ast.walk(function.node.args) if type(arg) is ast.arg}
        if function
        else set()
    )
    for name, value in snapshot.variables.items():
        for anchor in _anchors_of(snapshot, name, value, 0):
            is_parameter = anchor.source is Source.TENSOR and name in parameters
            if name != "_":
                yield (
                    Anchor(anchor.code, Source.PARAMETER, anchor.place) if is_parameter else anchor
                )
    if function is not None:
        shadowed = local_names(function.node)
        for name, value in (snapshot.globals or snapshot.frame.module.data()).items():
            if name not in snapshot.variables and name not in shadowed:
                for anchor in _anchors_of(snapshot, name, value, 0):
                    if anchor.source in (Source.DEVICE, Source.STORED_DEVICE):
                        yield Anchor(anchor.code, Source.GLOBAL_DEVICE, anchor.place)
                    elif anchor.source is Source.WEIGHTS and is_chosen(anchor.place):
                        yield Anchor(anchor.code, Source.GLOBAL_WEIGHTS, anchor.place)


def is_always_valid(facts: Facts, origin: Origin, anchor: Anchor) -> bool:
    """Whether the anchor evaluates in every call that reaches the origin, not only in this one."""
    if anchor.is_fixed:
        return True
    function, live = origin.snapshot.frame.function, facts.contexts_of(origin)
    # Callers that the analysis has not seen may leave an optional parameter out.
    is_optional = function is not None and anchor.code.partition(".")[0] in _optional(
        function.node.args
    )
    is_for_any_call = origin.snapshot.frame.caller is None
    for context in facts.every_context_of(origin) if is_optional else live:
        if (
            not is_for_any_call
            and context is not origin
            and all(a.code != anchor.code for a in _devices_in(context.snapshot))
        ):
            return False
    return True


def _optional(signature: ast.arguments) -> set[str]:
    positional = reversed(signature.posonlyargs + signature.args)
    pairs = [
        *zip(positional, reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter.arg for parameter, default in pairs if default and parameter.arg != "device"}


_local_names: WeakKeyDictionary[ast.AST, frozenset[str]] = WeakKeyDictionary()


def local_names(function: ast.AST) -> frozenset[str]:
    """The names that a function binds anywhere, and so cannot read from outside."""
    if function not in _local_names:
        _local_names[function] = frozenset(
            node.id if isinstance(node, ast.Name) else node.arg
            for node in ast.walk(function)
            if type(node) is ast.arg or (type(node) is ast.Name and type(node.ctx) is not ast.Load)
        )
    return _local_names[function]


def _literals(snapshot: Snapshot, place: Place) -> Iterator[Anchor]:
    """A program that hard-codes its device gets more of the same, in its own file."""
    if snapshot.frame.module is snapshot.frame.run.module:
        for root in place:
            if type(root) is Accelerator and root.literal is not None:
                code = root.literal or f"{snapshot.file.quote}cuda{snapshot.file.quote}"
                yield Anchor(code, Source.LITERAL, (root,), is_bare_cuda=not root.literal)


def _anchors_of(snapshot: Snapshot, code: str, value: Value, depth: int) -> Iterator[Anchor]:
    if type(value) is Import:
        value = value.resolved or value
    if isinstance(value, Placed) and (depth == 0 or _exists_yet(snapshot, value)):
        if (type(value) is Device and value.certain) or getattr(value, "is_device", False):
            yield Anchor(code, Source.STORED_DEVICE if depth else Source.DEVICE, value.place)
            return
        if has_a_device(value, snapshot.block):
            source = Source.STORED_TENSOR if depth else Source.TENSOR
            yield Anchor(f"{code}.device", source, value.place)
            return
    if type(value) is Instance and value.is_module and not value.may_be_missing and depth < 2:
        yield from _weights_of(snapshot, code, value)
    if type(value) is Unknown and value.is_module and is_chosen(value.place) and depth == 0:
        yield Anchor(f"next({code}.parameters()).device", Source.WEIGHTS, value.place)
    if depth < _DEEPEST_PATH:
        for suffix, part in _parts(snapshot, value):
            for anchor in _anchors_of(snapshot, code + suffix, part, depth + 1):
                is_of_tensor = (
                    suffix == ".device" and type(value) is Unknown and not is_chosen(anchor.place)
                )
                source = Source.STORED_TENSOR if depth else Source.TENSOR
                yield Anchor(anchor.code, source, anchor.place) if is_of_tensor else anchor


def _exists_yet(snapshot: Snapshot, part: Placed) -> bool:
    """Whether the program has read this attribute or item by now, which shows that it is there."""
    if part.seen_in is None:
        return True
    block, statement = part.seen_in
    is_earlier = statement.lineno <= snapshot.statement.lineno
    return is_earlier and is_within(snapshot.block, block)


def _parts(snapshot: Snapshot, value: Value) -> Iterator[tuple[str, Value]]:
    quote = snapshot.file.quote
    if type(value) is Unknown:
        for key, part in (value.parts or {}).items():
            if key[0] != "<" and getattr(part, "seen_in", None):
                yield key.replace("'", quote), part
    elif type(value) is Instance and not value.may_be_missing:
        members = {**(value.cls.members if value.cls else {}), **value.attributes}
        if value.cls and value.is_generic and value is snapshot.frame.receiver:
            built = classes.template(value.cls)
            members |= {
                n: Tensor(value.place)
                for n in built.always_set
                if built.attributes.get(n) is WEIGHT
            }
        for name, part in members.items():
            # An attribute that `__init__` sets further down is not there yet.
            is_own = value is snapshot.frame.receiver and is_being_built(snapshot.frame)
            is_set = (
                not is_own
                or f".{name} ="
                in snapshot.file.text[: snapshot.file.span(snapshot.statement).start]
            )
            if name.isidentifier() and is_set and not (type(part) is Instance and value.is_module):
                yield f".{name}", part
    elif type(value) is Class or type(value) is Namespace:
        members = value.members if isinstance(value, Class) else value.module.variables
        yield from ((f".{name}", part) for name, part in members.items() if type(part) is Device)
    elif type(value) is Mapping:
        for label, part in value.items.items():
            if type(part) is Device and type(label) is str and label.isidentifier():
                yield f"[{quote}{label}{quote}]", part
    elif type(value) is Sequence and value.items and not value.is_list:
        yield "[0]", value.items[0]
    elif type(value) is Sequence and value.rest and is_within(snapshot.block, value.first_read_in):
        yield "[0]", value.rest


def _weights_of(snapshot: Snapshot, code: str, module: Instance) -> Iterator[Anchor]:
    if module.moved_at > snapshot.time:
        return
    if not module.place or (module is snapshot.frame.receiver and is_being_built(snapshot.frame)):
        return
    built = classes.template(module.cls) if module.cls and module.is_generic else module
    # A function's `model` may be any module, whatever this call passes.
    is_any_module = snapshot.frame.function is not None and code in snapshot.variables
    path = ".weight" if module.kind.endswith(_HAVE_A_WEIGHT) and not is_any_module else None
    if module is snapshot.frame.receiver:
        for name, child in reversed(built.attributes.items()):
            is_layer = type(child) is Instance and child.kind.endswith(_HAVE_A_WEIGHT)
            is_there = name.isidentifier() and name in built.always_set
            is_layer = is_layer and not getattr(child, "may_be_missing", True)
            if is_there and (child is WEIGHT or is_layer):
                path = f".{name}.weight" if is_layer else f".{name}"
    if path:
        yield Anchor(f"{code}{path}.device", Source.WEIGHTS, module.place)
    elif built.learns and "jit.script" not in snapshot.file.text and not module.is_generic:
        yield Anchor(f"next({code}.parameters()).device", Source.WEIGHTS, module.place)
