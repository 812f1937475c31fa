"""Abstract values for objects, and the origins that belong to them."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import CLOCK, Context, Snapshot
from placefix.interpreter.definitions import Class, Function, Namespace, Variables
from placefix.interpreter.origins import Conversion, Deliberate, Origin, origins_of
from placefix.interpreter.places import Place, is_chosen
from placefix.interpreter.proofs import is_within
from placefix.interpreter.values import (
    NONE,
    Branch,
    Choice,
    Moment,
    Placed,
    Unknown,
    Value,
    options_of,
    rank_of,
)
from placefix.semantic.search import reachable


@dataclass(eq=False, slots=True)
class CallSite:
    """The call that made an object, and the calls that then returned it, innermost first."""

    node: ast.Call
    snapshot: Snapshot | None = None  # kept only where a repair may need it
    returned_by: CallSite | None = None
    result: Value | None = None  # of such a later call, on all its paths

    def chain(self) -> list[CallSite]:
        return [self, *(self.returned_by.chain() if self.returned_by else ())]


@dataclass(eq=False, slots=True)
class Instance(Value):
    """An object of one of the project's classes (`cls`), or of the library's class named `kind`."""

    kind: str = ""
    cls: Class | None = None
    call_site: CallSite | None = None
    place: Place = ()
    contents: Value | None = None  # the layers of a Sequential, the items of a dataset...
    is_generic: bool = False  # the attributes that it lacks come from its class's summary
    may_be_missing: bool = False
    attributes: Variables = field(default_factory=dict)
    always_set: set[str] = field(default_factory=set)  # the attributes that no condition guards
    stores: dict[str, list[tuple[int, Value]]] = field(default_factory=dict)  # by the `CLOCK`

    def method(self, name: str) -> Function | None:
        return self.cls.method(name) if self.cls else None

    def nameless_attributes(self) -> list[Value]:
        """Those that were set under computed names."""
        return [value for name, value in self.attributes.items() if name.startswith("<")]

    def store(self, name: str, value: Value, *, is_unconditional: bool) -> None:
        self.attributes[name] = value
        self.stores.setdefault(name, []).append((next(CLOCK), value))
        if is_unconditional:
            self.always_set.add(name)

    def value_at(self, name: str, time: int) -> Value | None:
        """What an attribute held at an earlier time; None if it was not set yet."""
        if name not in self.stores:
            return self.attributes.get(name)
        return next((value for at, value in reversed(self.stores[name]) if at < time), None)


@dataclass(eq=False, slots=True)
class Optimizer(Instance):
    built_in: tuple[Snapshot, ...] = ()  # each call that led there, outside models, innermost first
    restored_in: Snapshot | None = None  # where its state was loaded


class Arrival(NamedTuple):
    """A conditional move of a model that was on the host."""

    model: Model  # that the program names, and that takes its parts with it
    home: Place  # where that was built
    branch: Branch
    is_in_loop: bool  # whose next pass may take another branch


@dataclass(eq=False, slots=True)
class RunningLoop:
    """One run of a loop or a comprehension. The test of a `while` is its target and iterable."""

    context: Context
    branch: Branch
    target: ast.expr
    iterable: ast.expr
    source: Value  # of the iterable
    is_filtered: bool = False
    is_optional: bool = True  # a setting says how many passes it has, and may say none
    started_at: int = field(default_factory=CLOCK.__next__)
    fetched: list[Model] = field(default_factory=list)  # from the host, by a pass


@dataclass(slots=True)
class History:
    """What the program has done with a model, as far as it bears on where to move it."""

    moved_at: int = -1  # when it last left the host or returned to it, by the `CLOCK`
    first_moves: dict[Branch, int] = field(default_factory=dict)  # in each branch, likewise
    arrivals: tuple[Arrival, ...] = ()  # while no move has been unconditional
    optimizers: tuple[Optimizer, ...] = ()
    host_runs: tuple[Context, ...] = ()  # where it was given inputs that were made on the host
    copy_of: Model | None = None
    built_in: RunningLoop | None = None
    built_under: Branch = ()  # without the blocks that a literal has decided on
    visited_by: RunningLoop | None = None  # which takes each member of its group in turn
    picks: frozenset[Hashable] = frozenset()  # the ways in which one member was taken out
    is_partly_moved: bool = False  # its place is that of the member that was picked
    copied_at: tuple[int, ...] = ()
    read_at: tuple[Moment, ...] = ()  # when its weights were listed on the host
    borrowed: tuple[Origin, ...] = ()  # the host tensors that it was built around
    rivals: int = 0  # the models that other branches build in its place
    learns_by_option: bool = False  # as with `affine=args.affine`
    is_dispatched: bool = False  # by the library that loads it, as `device_map=` asks
    is_offloaded: bool = False  # it is a part that visits the device while the rest stays behind
    needs_host: bool = False  # numpy gets its weights where no edit can copy them
    is_exposed: bool = False  # through its `__dict__`, which holds no buffers
    draws_on_host: bool = False  # its weights are filled by a generator, before it can move
    minds_buffers: bool = False  # it is cast, say, which a new buffer would follow
    is_patched: bool = False  # its weights, or all of it, may be replaced after it is built

    def is_settled_at(self, point: Snapshot) -> bool:
        """Whether it is already where it ends up, on the path to that point."""
        earlier = [branch for branch, time in self.first_moves.items() if time <= point.time]
        is_last = len(earlier) == len(self.first_moves)
        is_sure = any(is_within(point.branch, branch) for branch in earlier)
        return self.moved_at <= point.time and (is_last or is_sure)


@dataclass(slots=True)
class Registry:
    """What a model's `.to()` reaches and misses, besides its submodules."""

    parameters: set[str] = field(default_factory=set)
    buffers: set[str] = field(default_factory=set)
    scalars: set[str] = field(default_factory=set)  # the buffers without dimensions
    has_computed_buffer_names: bool = False
    reassigned: set[str] = field(default_factory=set)  # the attributes set after it was built
    plain_containers: dict[str, Attribute] = field(default_factory=dict)

    def add_buffer(self, name: str, value: Value) -> None:
        if rank_of(value) != 0:
            self.scalars.discard(name)
        elif name not in self.buffers:
            self.scalars.add(name)
        self.buffers.add(name)


@dataclass(eq=False, slots=True)
class Model(Instance):
    """A `torch.nn.Module`. In this code a module is a Python file, so this is called a model."""

    parent: Model | None = None  # whose `.to()` reaches it
    hidden_by: Attribute | None = None  # the plain list or dict that keeps it from that
    has_weights: bool = False
    learns: bool = False  # some of those are parameters
    returns_tensor: bool = False  # rather than an object that holds some
    pre_hooks: tuple[Value, ...] = ()
    hooks: tuple[Value, ...] = ()
    registry: Registry = field(default_factory=Registry)
    history: History = field(default_factory=History)

    @property
    def has_unseen_layers(self) -> bool:
        """Whether it is, or extends, a library's network."""
        return self.cls.kind.has_layers if self.cls else self.has_weights

    def family(self) -> list[Model]:
        """Itself, and all the models that its `.to()` reaches."""
        return list(reachable([self], Model._children))

    def _children(self) -> list[Model]:
        held = (*self.attributes.values(), self.contents or NONE)
        return [one for value in held for one in leaves(value) if type(one) is Model and one.parent]


@dataclass(eq=False, slots=True, kw_only=True)
class Product(Unknown):
    """What an unseen constructor returned. It may turn out to be a model, which it is `inside`."""

    call_site: CallSite | None = None  # None once the value may have been moved
    holder: Model | None = None  # whose move would take it along


@dataclass(eq=False, slots=True)
class Loader(Value):
    """A DataLoader."""

    call_site: CallSite
    dataset: Value
    collate: Value | None
    batches: list[Origin] = field(default_factory=list)  # one for each loop over it
    stacks: bool = True  # its samples, unless `batch_size=None` has it give each as it is
    pins_memory: bool = False  # which only host tensors allow
    escapes: bool = False
    yields_objects: bool = False  # of the project's classes, whose `.to()` may work in place
    is_inferred: bool = False  # from a move of a part of what it gives
    has_mixed_fields: bool = False  # it gives lists in which only some items are tensors
    needs_its_own_iterator: bool = False  # which, unlike a generator, has a length
    is_opaque: bool = False  # its `collate_fn` gives something unknown
    hides_tensors: bool = False  # in objects that have no `.to()`, or in a special kind of dict

    @property
    def may_share_samples(self) -> bool:
        """With its data set, unlike what the default collation builds anew."""
        return self.collate is not None or not self.stacks


@dataclass(eq=False, slots=True, kw_only=True)
class Weights(Origin):
    """A model that was built and not moved."""

    model: Model


@dataclass(eq=False, slots=True, kw_only=True)
class WeightCopy(Conversion):
    """A `p.clone()` or `zeros_like(p)` of host weights, which their model's move leaves behind."""

    weights: Place


class WayBack(NamedTuple):
    """The last point at which a model can return to its device in time."""

    snapshot: Snapshot
    side: Literal["before", "after"]
    neighbour: ast.stmt


@dataclass(eq=False, slots=True, kw_only=True)
class LeftOnHost(Deliberate):
    """A `model.cpu()` in a loop, which nothing later in the same pass undoes."""

    model: Model
    home: Place  # the device that it left
    way_back: WayBack


@dataclass(eq=False, slots=True, kw_only=True)
class Batch(Origin):
    """What a loader yields."""

    loader: Loader
    has_parts: bool = True
    is_moved_by_model: bool = False  # in part, so the model is meant to take it as it comes


@dataclass(eq=False, slots=True, kw_only=True)
class Attribute(Origin):
    """A host value that is stored on an object."""

    owner: Instance
    name: str
    distribution_arguments: tuple[ast.expr, ...] | None = None  # its tensors, if it is one
    holds_parameters: bool = False  # in a plain list or dict


def inferred_batch(node: ast.expr, snapshot: Snapshot) -> Batch:
    """Data that only the program's moves show to be on the host."""
    loader = Loader(CallSite(ast.Call(node, [], [])), Unknown(), None, is_inferred=True)
    return Batch(node, snapshot, loader=loader)


def place_of(value: Value | None) -> Place:
    return value.place if isinstance(value, (Placed, Instance)) else ()


def revealed(value: Value) -> Value:
    """The model that a product has turned out to be; any other value is itself."""
    return (value.inside if isinstance(value, Product) else None) or value


def models_in(value: Value | None) -> list[Model]:
    """The models that a variable may hold."""
    return [model for model in map(revealed, options_of(value or NONE)) if isinstance(model, Model)]


def options_with(choice: Choice, member: str) -> tuple[Value, ...]:
    """Those that would not raise for it: of some files, or of a model and its `DataParallel`."""
    files = [one for one in choice.options if isinstance(one, Namespace)]
    if len(files) == len(choice.options) and not any(one.source.star_imports for one in files):
        return tuple(one for one in files if member in one.variables) or choice.options
    wrappers = [one for one in models_in(choice) if models_in(one.contents)]
    wrapped = [inner for one in wrappers for inner in models_in(one.contents)]
    is_own = any(one.method(member) or member in one.attributes for one in wrapped)
    lacking = wrapped if member == "module" else wrappers if is_own and member != "forward" else ()
    return tuple(one for one in choice.options if one not in lacking) or choice.options


def holds_model(value: Value, model: Model) -> bool:
    """Whether a variable holds this model, and on any other path one that may move too."""
    models = models_in(value)
    is_movable = not any(one.history.is_dispatched for one in models)
    return model in models and len(models) == len(options_of(value)) and is_movable


def is_moved_model(value: Value | None) -> bool:
    return isinstance(value, Model) and is_chosen(value.place)


def is_with_weights(place: Place) -> bool:
    """Whether it is on the host only because some model's weights are."""
    origins = origins_of(place)
    return bool(origins) and all(isinstance(origin, Weights) for origin in origins)


def model_around(value: Value | None) -> Model | None:
    """The library's model that a value such as `vgg.features` is a part of."""
    return next(iter(models_in(value.inside)), None) if isinstance(value, Unknown) else None


def is_in_forward(context: Context) -> bool:
    """Whether a model's `forward` has made this call, however indirectly."""
    return any(call.function and call.function.name == "forward" for call in context.stack())


def is_in_model(context: Context) -> bool:
    return isinstance(context.receiver, Model)
