"""Anchors: code that names a device at a point: `device`, `x.device`, `self.fc.weight.device`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce
from itertools import chain

from placefix.interpreter.contexts import Snapshot
from placefix.interpreter.definitions import Class, Function, Import, Namespace, Variables
from placefix.interpreter.objects import Instance, Model, models_in
from placefix.interpreter.places import (
    BY_OPTION,
    IF_AVAILABLE,
    IF_LOOP_RUNS,
    Accelerator,
    Place,
    Root,
    Symbol,
    backends_of,
    device_roots,
    is_chosen,
    is_same_device,
    may_be_on_host,
    union,
    with_peers,
    without_provisos,
)
from placefix.interpreter.proofs import has_a_device, is_bound, is_within, one_of
from placefix.interpreter.reach import can_spell
from placefix.interpreter.values import (
    WEIGHT,
    Choice,
    Device,
    Mapping,
    Other,
    Placed,
    Sequence,
    Tensor,
    Unknown,
    Value,
    is_device,
)
from placefix.placement import spellings
from placefix.placement.fallbacks import (
    is_checked_later,
    is_unsettled,
    later_fallbacks,
    leaves_later,
    picks_a_gpu_later,
)
from placefix.placement.weights import called_models, device_of_weights
from placefix.semantic.conditions import runs_only_as_main
from placefix.semantic.definitions import names_read
from placefix.semantic.nodes import parse_expression
from placefix.semantic.scopes import Variable, bindings, is_bound_in, is_mentioned_in
from placefix.semantic.signatures import all_parameters

_DEEPEST_PATH = 2
_MOST_TENSORS_IN_A_PLACE = 12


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
    FLAG = 9
    LAST_RESORT = 10  # a literal, in a file that the program imports
    CALLED_MODEL = 11  # which need be there only where it is called


_OF_TENSORS = (Source.PARAMETER, Source.TENSOR, Source.STORED_TENSOR, Source.WEIGHTS)


@dataclass(frozen=True, slots=True)
class Anchor:
    code: str
    source: Source
    place: Place
    own_move: str = ""  # how the program moves things there, if not by `.to(code)`
    is_text: bool = False  # a name for the device, from which the program may have made one

    @property
    def move(self) -> str:
        return self.own_move or f".to({self.code})"

    @property
    def is_fixed(self) -> bool:
        """Whether it names the same device whoever calls the function."""
        is_global = self.source in (Source.GLOBAL_DEVICE, Source.GLOBAL_WEIGHTS)
        return is_global or self.source in (Source.LITERAL, Source.FLAG, Source.LAST_RESORT)

    @property
    def steps(self) -> int:
        return self.code.count(".") + self.code.count("[")

    @property
    def variables(self) -> set[str]:
        expression = parse_expression(self.code)
        return set(names_read(expression)) if expression else set()


def anchors_for(snapshot: Snapshot, place: Place) -> list[Anchor]:
    """The ways to name `place` at this point, best first."""
    peers = with_peers(place)
    is_named = any(isinstance(root, Accelerator) for root in peers)
    ranked: list[tuple[tuple[int, ...], Anchor]] = []
    forgotten: list[Anchor] = []
    backends = backends_of(tuple(peers))
    known = (*anchors_in(snapshot), *_spelt_out(snapshot, place), *_of_called_models(snapshot))
    followers = [one for one in known if _follows_provisos(snapshot, one, place)]
    place = without_provisos(place)
    for anchor in followers:
        shared = [index for index, root in enumerate(place) if root in anchor.place]
        is_sometimes_host = may_be_on_host(anchor.place)
        if is_sometimes_host and (len(shared) < len(place) or is_chosen(place)):
            continue
        is_named_too = any(isinstance(root, Accelerator) and root.is_used for root in anchor.place)
        if shared or peers.intersection(anchor.place) or (is_named and is_named_too):
            # A plain variable that the device is only inferred for beats a long path to it.
            is_roundabout = anchor.source >= Source.STORED_TENSOR
            is_inferred = not shared and anchor.source is not Source.DEVICE
            order = is_sometimes_host, is_roundabout, is_inferred, anchor.source
            nearness = min(shared, default=len(place)), anchor.steps, anchor.is_text
            ranked.append(((*order, *nearness), anchor))
        elif _is_forgotten(anchor, backends):
            forgotten.append(anchor)
    found = [anchor for _, anchor in sorted(ranked, key=lambda pair: pair[0])] + forgotten
    return _settled(snapshot, found)


def _settled(snapshot: Snapshot, anchors: list[Anchor]) -> list[Anchor]:
    """Without the devices that a later line picks, corrects or finds to be missing."""
    if picks_a_gpu_later(snapshot):
        return [anchor for anchor in anchors if anchor.source in _OF_TENSORS]
    fallbacks, may_leave = later_fallbacks(snapshot), leaves_later(snapshot)

    def is_in_doubt(device: Anchor) -> bool:
        unchecked = filter(_has_no_fallback, device.place)
        may_be_missing = any(may_leave or is_checked_later(root, snapshot) for root in unchecked)
        return may_be_missing or is_unsettled(device.code, fallbacks)

    return [one for one in anchors if one.source in _OF_TENSORS or not is_in_doubt(one)]


def _follows_provisos(snapshot: Snapshot, anchor: Anchor, place: Place) -> bool:
    """After `if use_cuda: model.to(device)`, a run may have a GPU in `device` and not use it."""
    if anchor.source in (Source.LITERAL, Source.FLAG, Source.LAST_RESORT):
        return IF_LOOP_RUNS not in place  # otherwise each is offered only where it holds
    if IF_LOOP_RUNS in place:
        return IF_LOOP_RUNS in anchor.place
    is_ahead = BY_OPTION in place and BY_OPTION not in anchor.place
    if IF_AVAILABLE in place and {BY_OPTION, IF_AVAILABLE}.isdisjoint(anchor.place):
        is_ahead |= any(map(_has_no_fallback, anchor.place))
    named = (root for root in anchor.place if isinstance(root, Accelerator | Symbol))
    uses = (conditions for root in named if not root.catches_up for conditions in root.used_under)
    here = {id(snapshot.run), *snapshot.branch}
    return not is_ahead or any(conditions <= here for conditions in uses)


def _has_no_fallback(root: Root) -> bool:
    if isinstance(root, Symbol):  # a setting, such as `args.device`
        return root.is_chosen
    return isinstance(root, Accelerator) and not root.is_for_cpu_too and root.use is None


def _is_forgotten(anchor: Anchor, backends: list[str]) -> bool:
    """Whether it is a `device = "cuda" if ... else "cpu"` whose one use is the missing move."""
    match without_provisos(anchor.place):
        case [Accelerator(backend, is_for_cpu_too=True)]:
            return backends == [backend]
    return False


def anchors_in(snapshot: Snapshot) -> Iterator[Anchor]:
    """The expressions that are sure to evaluate to a known device at this point."""
    return (anchor for anchor in devices_in(snapshot) if anchor.place)


def common_devices(snapshots: Iterable[Snapshot]) -> list[Anchor]:
    """The variables and attributes that hold an accelerator in every context, best first."""
    held = (Source.DEVICE, Source.STORED_DEVICE, Source.GLOBAL_DEVICE)
    each = [
        {one.code: one for one in devices_in(at) if one.source in held and device_roots(one.place)}
        for at in snapshots
    ]
    common = (
        one for first in each[:1] for one in first.values() if all(one.code in o for o in each)
    )
    return sorted(common, key=lambda anchor: (anchor.source, anchor.steps))


def devices_in(snapshot: Snapshot) -> Iterator[Anchor]:
    """The expressions that are sure to evaluate to a device, known or not."""
    return _devices_from(snapshot, _without_repeats(snapshot.variables))


def anchor_at(snapshot: Snapshot, code: str) -> Anchor | None:
    """What the code of an anchor from elsewhere is at this point, if it is sure to be a device."""
    roots = (pair for pair in snapshot.variables.items() if pair[0] in code)
    known = chain(_devices_from(snapshot, roots), _of_called_models(snapshot))
    return next((one for one in known if one.code == code), None)


def _without_repeats(variables: Variables) -> Iterator[tuple[str, Value]]:
    """Of many tensors in one place, only the first few can be the best anchor."""
    counts: dict[Place, int] = defaultdict(int)
    for name, value in variables.items():
        if type(value) is Tensor:
            if counts[value.place] >= _MOST_TENSORS_IN_A_PLACE:
                continue
            counts[value.place] += value.is_certain
        yield name, value


def _devices_from(snapshot: Snapshot, variables: Iterable[tuple[str, Value]]) -> Iterator[Anchor]:
    function, module = snapshot.function, snapshot.context.module
    parameters = {one.arg for one in all_parameters(function.node.args)} if function else set()
    for name, value in variables:
        for anchor in _anchors_of(snapshot, name, value, 0) if name != "_" else ():
            is_parameter = anchor.source is Source.TENSOR and name in parameters
            yield replace(anchor, source=Source.PARAMETER) if is_parameter else anchor
    if function is None:
        return
    for name, value in (snapshot.globals or module.data()).items():
        if type(value) is Class and Device not in map(type, value.members.values()):
            continue  # there may be thousands
        for anchor in () if name in snapshot.variables else _anchors_of(snapshot, name, value, 0):
            if not _may_read_global(snapshot, function, name):
                break
            if anchor.source in (Source.DEVICE, Source.STORED_DEVICE):
                yield replace(anchor, source=Source.GLOBAL_DEVICE)
            elif anchor.source is Source.WEIGHTS and is_chosen(anchor.place):
                yield replace(anchor, source=Source.GLOBAL_WEIGHTS)


def _may_read_global(snapshot: Snapshot, function: Function, name: str) -> bool:
    """A model goes wherever it is moved, so it reads no global that it does not read already."""
    model = function.module.source.model
    if is_bound_in(model, function.node, name):
        return False
    variable = Variable(model.tree_of(function.node), name)
    if function.module.role.may_be_scripted:  # TorchScript reads no globals
        return is_mentioned_in(model, variable, function.node)
    if (cls := function.owner) and cls.kind.follows_its_tensors:
        return is_mentioned_in(model, variable, cls.node)
    is_imported = snapshot.run.module is not function.module  # so its main block has not run
    bound = bindings(model, variable)
    return not is_imported or not all(runs_only_as_main(model, one) for one in bound)


def _spelt_out(snapshot: Snapshot, place: Place) -> Iterator[Anchor]:
    is_own_file = snapshot.context.module is snapshot.run.module
    for code, move, root in spellings.literals(snapshot, place):
        yield Anchor(code, Source.LITERAL if is_own_file else Source.LAST_RESORT, (root,), move)
    for code, move in spellings.indices(snapshot, place):
        yield Anchor(code, Source.LITERAL, place, move)
    for code, root in spellings.getters(snapshot, place):
        yield Anchor(code, Source.GLOBAL_DEVICE, (root,))
    for code in spellings.by_flag(snapshot, place):
        yield Anchor(code, Source.FLAG, place)


def _of_called_models(snapshot: Snapshot) -> Iterator[Anchor]:
    for path, model in called_models(snapshot):
        if code := device_of_weights(snapshot, path, model, is_one_of_several=True):
            yield Anchor(code, Source.CALLED_MODEL, model.place)


def _anchors_of(snapshot: Snapshot, code: str, value: Value, depth: int) -> Iterator[Anchor]:
    if isinstance(value, Import):
        value = value.resolved or value
    if isinstance(value, Device) and value.may_be_unset:
        return
    if isinstance(value, Placed) and value.moved_at > snapshot.time:
        return
    if isinstance(value, Unknown) and _may_mean_no_gpu(snapshot, value):
        return
    of_tensor = Source.STORED_TENSOR if depth else Source.TENSOR
    if isinstance(value, Placed) and (depth == 0 or _exists_yet(snapshot, value)):
        is_read = value.alternative is Other.UNBOUND and is_bound(value, snapshot.branch)
        if is_device(value) and (value.is_certain or is_read or isinstance(value, Unknown)):
            source = Source.STORED_DEVICE if depth else Source.DEVICE
            is_text = isinstance(value, Device) and value.may_be_text
            yield Anchor(code, source, value.place, is_text=is_text)
            return
        if has_a_device(value, snapshot.branch):
            yield Anchor(f"{code}.device", of_tensor, value.place)
            return
    if isinstance(value, Unknown) and value.is_module and is_chosen(value.place) and depth == 0:
        yield Anchor(f"next({code}.parameters()).device", Source.WEIGHTS, value.place)
    if depth == _DEEPEST_PATH:
        return
    if isinstance(value, Model):
        yield from _weights_of_each(snapshot, code, [value])
    if isinstance(value, Choice) and len(models_in(value)) == len(value.options):
        yield from _weights_of_each(snapshot, code, models_in(value))
    for suffix, part in _parts(snapshot, value):
        for anchor in _anchors_of(snapshot, code + suffix, part, depth + 1):
            is_own = suffix == ".device" and isinstance(value, Unknown)
            yield (
                replace(anchor, source=of_tensor)
                if is_own and not is_chosen(anchor.place)
                else anchor
            )


def _may_mean_no_gpu(snapshot: Snapshot, value: Unknown) -> bool:
    """The `gpu` of `if gpu >= 0: x = x.to(gpu)` is a device only in that branch."""
    is_guarded = bool(value.given_in) and value.is_tested
    return is_guarded and not any(is_within(snapshot.branch, one) for one in value.given_in)


def _is_there(snapshot: Snapshot, instance: Instance) -> bool:
    return not instance.may_be_missing or instance is snapshot.context.receiver


def _exists_yet(snapshot: Snapshot, part: Placed) -> bool:
    """Whether the program has read this attribute or item by now, which shows that it is there."""
    if part.first_read is None:
        return True
    branch, statement, time = part.first_read
    return (time < snapshot.time or statement is snapshot.statement) and is_within(
        snapshot.branch, branch
    )


def _parts(snapshot: Snapshot, value: Value) -> Iterator[tuple[str, Value]]:
    quote = snapshot.file.quote
    match value:
        case Unknown(parts=parts) if parts:
            for key, part in parts.items():
                is_final = not value.is_replaced_after(key, snapshot.time)
                if key[0] != "<" and isinstance(part, Placed) and part.first_read and is_final:
                    yield key.replace("'", quote), part
        case Instance() if _is_there(snapshot, value):
            yield from ((f".{name}", part) for name, part in _attributes(snapshot, value))
        case Class(members=members) | Namespace(variables=members):
            yield from [(f".{k}", part) for k, part in members.items() if type(part) is Device]
        case Mapping(items):
            for label, part in items.items():
                if isinstance(part, Device) and isinstance(label, str) and label.isidentifier():
                    yield f"[{quote}{label}{quote}]", part
        case Sequence([first, *_], is_list=False):
            yield "[0]", first
        case Sequence(rest=Value() as rest) if is_within(snapshot.branch, value.first_read_in):
            yield "[0]", one_of(rest, 0)


def _attributes(snapshot: Snapshot, owner: Instance) -> Iterator[tuple[str, Value]]:
    members = dict(owner.cls.members if owner.cls else {})
    members |= {n: then for n in owner.attributes if (then := owner.value_at(n, snapshot.time))}
    if owner.cls and owner.is_generic and owner is snapshot.context.receiver:
        built = owner.cls.built
        weights = (n for n, value in built.attributes if value is WEIGHT and n in built.always_set)
        members |= dict.fromkeys(weights, Tensor(owner.place))
    for name, part in members.items():
        is_layer = isinstance(part, Instance) and isinstance(owner, Model)
        is_open = owner is snapshot.context.receiver or not name.startswith("_")
        if can_spell(snapshot, owner, name) and is_open and not is_layer:
            yield name, part


def _weights_of_each(snapshot: Snapshot, path: str, models: list[Model]) -> Iterator[Anchor]:
    """Of one model, or else what holds for all that an option picks from."""
    first, *others = models
    codes = {
        device_of_weights(snapshot, path, one, is_one_of_several=bool(others)) for one in models
    }
    is_alike = len(codes) == 1 and all(is_same_device(one.place, first.place) for one in others)
    if is_alike and all(_is_there(snapshot, one) for one in models) and (code := codes.pop()):
        yield Anchor(code, Source.WEIGHTS, reduce(union, (one.place for one in models)))
