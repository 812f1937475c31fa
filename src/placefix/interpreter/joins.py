"""Merges what is known along two paths."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from placefix.interpreter.choices import MOST_OPTIONS, choice_of, keeping_objects
from placefix.interpreter.contents import DEEPEST, Keys, leaves, map_leaves
from placefix.interpreter.definitions import Class, Function, Import, Method, Namespace, Variables
from placefix.interpreter.objects import Instance, Loader, place_of, revealed
from placefix.interpreter.origins import Deliberate, Merge, is_empty, origins_of
from placefix.interpreter.places import (
    BY_OPTION,
    EITHER_SIDE,
    Accelerator,
    Place,
    backends_of,
    device_roots,
    is_chosen,
    is_on_host,
    may_be_on_host,
    union,
)
from placefix.interpreter.proofs import is_blank, narrowed
from placefix.interpreter.values import (
    FALSE,
    NONE,
    OPTIONAL_WEIGHT,
    SOME,
    TEXT,
    TRUE,
    WEIGHT,
    WEIGHTS,
    Branch,
    Certainty,
    Choice,
    Constant,
    Container,
    Device,
    DeviceTest,
    Distribution,
    External,
    IterableWrapper,
    Mapping,
    Other,
    Placed,
    Plain,
    Sequence,
    Tensor,
    Unknown,
    Value,
    constant_of,
    is_certain,
    options_of,
    other_type,
    widened,
)

_DEFINITIONS = (Function, Class, Method, Namespace, External, Import)
_OBJECTS = (*_DEFINITIONS, Instance, Loader, IterableWrapper, Choice)
_HOLDERS = (Instance, Loader, Choice)
_SIMPLE = (Constant, Plain)


def join(first: Value, second: Value, depth: int = 0) -> Value:
    if first is second:
        return first
    if depth > DEEPEST:
        return Unknown()
    if type(first) is Sequence and type(second) is Sequence:
        return _as_either(_join_sequences(first, second, depth + 1), first, second)
    if type(first) is Mapping and type(second) is Mapping:
        return _as_either(_join_mappings(first, second, depth + 1), first, second)
    if first is NONE or second is NONE:
        return or_missing(second if first is NONE else first, is_none=True)
    if isinstance(first, DeviceTest) or isinstance(second, DeviceTest):
        return _join_tests(first, second)
    if isinstance(first, _SIMPLE) and isinstance(second, _SIMPLE):  # as in any table of settings
        return _join_types(first, second)
    first, second = revealed(first), revealed(second)
    has_object = isinstance(first, _HOLDERS) or isinstance(second, _HOLDERS)
    if has_object and (kept := keeping_objects(first, second)):
        return kept
    for kind in (Device, Tensor, Distribution, Unknown):
        if isinstance(first, kind):
            return _join_placed(first, second)
        if isinstance(second, kind):
            return _join_placed(second, first)
    if isinstance(first, _OBJECTS) and isinstance(second, _OBJECTS):
        return choice_of(first, second)
    return _join_types(first, second)


def _join_tests(*sides: Value) -> DeviceTest:
    """`use_gpu`, which another path turns off, still means a GPU where it is true."""
    other_answer: dict[Value, bool] = {TRUE: False, FALSE: True}
    answers = {s.on_gpu if isinstance(s, DeviceTest) else other_answer.get(s) for s in sides}
    return DeviceTest(answers.pop() if len(answers) == 1 else None)


def _join_types(first: Value, second: Value) -> Value:
    if first in WEIGHTS and second in WEIGHTS:
        return OPTIONAL_WEIGHT
    common = widened(first)
    if common is widened(second):
        return common
    others = other_type(first), other_type(second)
    return Unknown(alternative=Other.TEXT if Other.TEXT in others else others[0] or others[1])


def join_optional(first: Value | None, second: Value | None, depth: int = 0) -> Value | None:
    return first or second if first is None or second is None else join(first, second, depth)


def join_all(values: Iterable[Value]) -> Value | None:
    values = list(values)
    return reduce(join, values) if values else None


def join_variables(one: Variables, its: Branch, other: Variables, branch: Branch) -> Variables:
    """Merge `other`, at the end of `branch`, into `one`, at the end of `its`."""
    for name, value in one.items():
        alternative = other.get(name)
        if alternative is None:
            one[name] = or_unbound(value)
        elif alternative is not value:
            one[name] = join(narrowed(value, its), narrowed(alternative, branch))
    for name in [name for name in other if name not in one]:
        one[name] = or_unbound(other[name])
    return one


def element_of(container: Sequence | Mapping) -> Value | None:
    return join_all(container.members())


def any_member(sequence: Sequence) -> Value | None:
    """One of values that all occur, so that those on the host are no fallback for the others."""
    members = sequence.members()
    joined = join_all(members)
    if sequence.forms and isinstance(joined, Placed) and is_chosen(joined.place):
        return joined.at(()) if may_be_on_host(joined.place) else joined  # it depends on which
    if (
        joined is None
        or len(members) < 2
        or not any(is_chosen(place_of(v)) for v in leaves(joined))
    ):
        return joined
    on_host: set[Keys] = set()

    def note(leaf: Value, keys: Keys) -> Value:
        if constant_of(leaf) == "cpu" or (isinstance(leaf, Placed) and is_on_host(leaf.place)):
            on_host.add(keys)
        return leaf

    def in_doubt(leaf: Value, keys: Keys) -> Value:
        is_lost = isinstance(leaf, Placed) and keys in on_host and not may_be_on_host(leaf.place)
        return leaf.at(()) if isinstance(leaf, Placed) and is_lost else leaf

    for member in members:
        map_leaves(member, note)
    return map_leaves(joined, in_doubt)


def or_missing(value: Value, *, is_none: bool) -> Value:
    """A value that along another path is None, or not bound at all."""
    missing = Other.NONE if is_none else Other.UNBOUND
    if isinstance(value, Tensor | Unknown | Device):
        doubtful = _join_placed(value, Unknown(value.place, value.rank))
        doubtful.place = value.place
        doubtful.alternative = value.alternative or missing
        if is_none:
            doubtful.certainty = min(value.certainty, Certainty.UNLESS_NONE)
        return doubtful
    if value is WEIGHT and is_none:
        return OPTIONAL_WEIGHT
    if isinstance(value, Instance):
        value.may_be_missing = True
    elif isinstance(value, Container) and is_none:
        value.builtin = None
    return Unknown(alternative=missing) if isinstance(value, Constant) else value


def or_unknown(value: Value) -> Value:
    """What code in sight gives, where code out of sight may give the like in its place."""
    return map_leaves(value, lambda leaf, _: join(leaf, Unknown()))


def or_other(value: Value, other: Value) -> Value:
    """Put a tensor in doubt if `other`, from a path that is not followed, may be none."""
    kind = other_type(other)
    if isinstance(value, Tensor) and (kind or is_blank(other)):
        return value.at(value.place).as_doubtful(kind)
    return value


def or_unbound(value: Value) -> Value:
    """The value of a variable that another path does not bind."""
    doubtful = or_missing(value, is_none=False)
    if isinstance(doubtful, Tensor) and isinstance(value, Tensor):
        doubtful.certainty = min(value.certainty, Certainty.UNLESS_UNBOUND)
    return doubtful


def _join_places(first: Place, second: Place) -> Place:
    if first is EITHER_SIDE or second is EITHER_SIDE:
        return EITHER_SIDE
    both = union(first, second)
    if not may_be_on_host(both):
        return both
    merged = {source for root in both if isinstance(root, Merge) for source in root.sources}
    both = tuple([root for root in both if root not in merged]) or both
    origins, devices = origins_of(both), device_roots(both)
    if not devices and first and second:  # a placeholder is overwritten before it is read
        return tuple([origin for origin in origins if not is_empty(origin)]) or both
    if any(isinstance(origin, Deliberate) for origin in origins):
        return EITHER_SIDE if devices else ()
    # A value that is moved on one path stays on the host on the other only for lack of a device.
    return (*devices, *(o for o in origins if not o.is_moved_piecemeal and not is_empty(o)))


def _join_ranks(one: Placed, other: Placed) -> int | None:
    if one.rank == other.rank:
        return one.rank
    # The rank matters only for the side that is on the host.
    on_host = [side for side in (one, other) if may_be_on_host(side.place)]
    if len(on_host) == 1:
        return on_host[0].rank
    has_dimensions = any if on_host else all
    return SOME if has_dimensions((one.rank, other.rank)) else None


def _join_placed(one: Placed, other: Value) -> Placed:
    kind = Unknown if isinstance(one, Unknown) else type(one)
    joined = kind(one.place, one.rank, certainty=Certainty.SOMETIMES)
    others = one.alternative, other_type(other)
    joined.alternative = others[0] or others[1]
    if all(others):
        telling = (kind for kind in (Other.ARRAY, Other.SEQUENCE, Other.MAPPING) if kind in others)
        joined.alternative = next(telling, others[0])
    if isinstance(other, Placed):
        joined.place, joined.rank = _join_places(one.place, other.place), _join_ranks(one, other)
        joined.certainty = min(one.certainty, other.certainty)
    joined.is_presumed = _is_presumed(one) or _is_presumed(other)
    is_optional = is_chosen(one.place) != is_chosen(place_of(other)) and _may_stay(one, other)
    if isinstance(joined, Device):  # the CPU is only the fallback
        joined.place = device_roots(union(one.place, place_of(other))) or joined.place
        is_named = is_certain(other) or (isinstance(other, Unknown) and other.is_device)
        is_optional |= _may_be_another(one, other)
        joined.may_be_text = any(not isinstance(d, Device) or d.may_be_text for d in (one, other))
        is_sure = one.is_certain and (is_named or widened(other) is TEXT)
        joined.certainty = Certainty.ALWAYS if is_sure else Certainty.SOMETIMES
        if isinstance(other, Device) and not joined.place:
            # `torch.device("cuda") if fast else torch.device("cpu")`, as for the two strings
            both = union(one.place, other.place)
            joined.place = tuple(root for root in both if isinstance(root, Accelerator))
    elif isinstance(joined, Tensor):
        sides = [side for side in (one, other) if isinstance(side, Tensor)]
        for side in sides:
            joined.is_packed |= side.is_packed
            joined.has_graph |= side.has_graph
            joined.insertions += side.insertions
        joined.insertions = tuple(dict.fromkeys(joined.insertions))
    elif isinstance(joined, Unknown) and isinstance(one, Unknown):
        second = other if isinstance(other, Unknown) else Unknown()
        joined.has_shape = one.has_shape and second.has_shape
        if may_be_on_host(joined.place) and any(map(_has_moved_fields, (one, second))):
            joined.place = ()  # which fields those are is not kept
        joined.is_from_numpy = one.is_from_numpy or second.is_from_numpy
        joined.as_flag = one.as_flag or second.as_flag
        if one.inside and second.inside:  # a layer of whichever backbone is picked
            models = dict.fromkeys((*options_of(one.inside), *options_of(second.inside)))
            joined.inside = Choice(tuple(models)) if len(models) > 1 else one.inside
        if isinstance(other, Sequence) and other.items and not other.is_list and not one.place:
            # Results that are out of sight on one path do not erase the other's host tensors.
            strays = (pair for pair in enumerate(other.items) if is_on_host(place_of(pair[1])))
            joined.parts = {f"<{index}>": or_unknown(item) for index, item in strays}
    if is_optional and is_chosen(joined.place) and not may_be_on_host(joined.place):
        joined.place = union(joined.place, (BY_OPTION,))
    return joined


def _is_presumed(value: Value) -> bool:
    return isinstance(value, Placed) and value.is_presumed and () not in value.confirmed_in


def _has_moved_fields(batch: Unknown) -> bool:
    fields = (leaf for part in (batch.parts or {}).values() for leaf in leaves(part))
    return any(is_chosen(place_of(field)) for field in fields)


def _may_stay(one: Placed, other: Value) -> bool:
    """Whether the side that names no device has a value on the host, or names the CPU."""
    is_named = isinstance(one, Device) and constant_of(other) == "cpu"
    return is_named or may_be_on_host(one.place) or may_be_on_host(place_of(other))


def _may_be_another(device: Placed, other: Value) -> bool:
    """As in `args.device or device`, where the option may well say "cpu"."""
    if not isinstance(other, Placed) or not set(device.place).isdisjoint(other.place):
        return other is TEXT
    return not backends_of(device.place) or not backends_of(other.place)


def _as_either(joined: Container, first: Container, second: Container) -> Container:
    joined.builtin = first.builtin if first.builtin == second.builtin else None
    return joined


def _join_mappings(first: Mapping, second: Mapping, depth: int) -> Mapping:
    items = {**second.items, **first.items}
    for key in first.items.keys() & second.items.keys():
        items[key] = join(first.items[key], second.items[key], depth)
    return Mapping(items, join_optional(first.rest, second.rest, depth))


def _join_sequences(first: Sequence, second: Sequence, depth: int) -> Sequence:
    if first.items and second.items and len(first.items) == len(second.items):
        items = [join(a, b, depth) for a, b in zip(first.items, second.items, strict=True)]
        return Sequence(items, None, first.is_list, first.fields)
    rest = None
    for item in (*first.members(), *second.members()):
        rest = join_optional(rest, item, depth)
    forms = (*(first.forms or [first]), *(second.forms or [second]))
    is_exact = len(forms) <= MOST_OPTIONS and all(f.items and not f.is_list for f in forms)
    return Sequence(None, rest, first.is_list, forms=forms if is_exact else ())


def of_length(value: Value, length: int) -> Value:
    """What unpacks without an error, where a function returns tuples of different lengths."""
    tuples = [one for one in options_of(value) if isinstance(one, Sequence)]
    forms = value.forms if isinstance(value, Sequence) else tuples
    return join_all(form for form in forms if len(form.members()) == length) or value
