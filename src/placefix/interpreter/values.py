"""Abstract values: what the analysis knows about an expression, short of running it."""

from __future__ import annotations

import ast
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Self

from placefix.interpreter.places import Origin, Place
from placefix.model.changes import FunctionNode

if TYPE_CHECKING:
    from placefix.interpreter.arguments import Arguments
    from placefix.interpreter.frames import Branch, Frame, Snapshot
    from placefix.interpreter.modules import Module
    from placefix.interpreter.summaries import Summary

# A rank is a number of dimensions, None where it is unknown, or SOME for "one or more".
SOME: Final = -1


class Value:
    __slots__ = ()


class Constant(Value):
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


class Plain(Value):
    """A value that has no device and no parts worth following."""

    __slots__ = ("kind",)

    def __init__(self, kind: str) -> None:
        self.kind = kind


NONE: Final = Constant(None)
TRUE: Final = Constant(True)
FALSE: Final = Constant(False)
DEFAULT_CPU: Final = Constant("cpu")  # a parameter's default, which the caller did not ask for
FIRST_COUNT: Final = Constant(0)  # a loop's counter, on its first pass
HOST_TYPE: Final = Constant("cpu")  # the `.device.type` of a tensor that is on the host
NUMBER: Final = Plain("number")
TEXT: Final = Plain("text")
SHAPE: Final = Plain("shape")
SLICE: Final = Plain("slice")
DTYPE: Final = Plain("dtype")
ARRAY: Final = Plain("numpy array")


class Placed(Value):
    """A value that may have a device."""

    __slots__ = ("place", "proofs", "rank", "seen_in", "tensor_or_none")

    def __init__(self, place: Place = (), rank: int | None = None) -> None:
        self.place, self.rank = place, rank
        self.proofs: tuple[Branch, ...] = ()  # blocks that would crash if it were not a tensor
        self.tensor_or_none = False
        self.seen_in: tuple[Branch, ast.stmt] | None = None  # where a part was first read

    def at(self, place: Place) -> Self:
        """The same value, somewhere else."""
        moved = copy(self)
        moved.place = place
        return moved

    def is_proven_in(self, block: Branch) -> bool:
        return any(block[: len(proof)] == proof for proof in self.proofs)


class Tensor(Placed):
    """A tensor; if not `certain`, then only along some path."""

    __slots__ = ("certain", "entries", "has_graph", "is_parameter")

    def __init__(self, place: Place, rank: int | None = None, has_graph: bool = False) -> None:
        self.place, self.rank, self.has_graph = place, rank, has_graph
        self.proofs, self.tensor_or_none, self.certain = (), False, True
        self.is_parameter, self.seen_in = False, None
        self.entries: tuple[Entry, ...] = ()  # where it was put into a container

    def without_entries(self) -> Tensor:
        plain = self.at(self.place) if self.entries else self
        plain.entries = ()
        return plain


class Unknown(Placed):
    """A value of unknown kind. What the code does with it may show it to be a tensor."""

    __slots__ = (
        "basis",
        "has_shape",
        "held_by",
        "inside",
        "is_device",
        "is_mixed",
        "is_module",
        "is_output",
        "parts",
        "same_kind_as",
        "shaped_in",
        "typed_in",
    )

    def __init__(self, place: Place = (), rank: int | None = None) -> None:
        self.place, self.rank = place, rank
        self.proofs, self.tensor_or_none, self.seen_in = (), False, None
        self.is_output = False  # of a module, so its parts are on the same device
        self.has_shape = self.is_device = self.is_module = False
        self.is_mixed = False  # the code allows for its being a tensor or an array
        self.basis: Unknown | None = None  # this is a tensor if that is
        self.same_kind_as: Unknown | None = None  # and the other way round too
        self.shaped_in: Branch | None = None  # where it was first treated as an array of some kind
        self.typed_in: Branch | None = None  # where its `.dtype` was given to PyTorch
        self.held_by: Place = ()  # of the module that has it as an attribute
        self.inside: Instance | None = None  # the library's model that it is a part of
        self.parts: dict[str, Value] | None = None  # by their code: ".weight", "[0]"

    def note_shape(self, block: Branch) -> None:
        self.has_shape = True
        if self.shaped_in is None or len(block) < len(self.shaped_in):
            self.shaped_in = block
        self.note_array_use()

    def note_array_use(self) -> None:
        """With a PyTorch dtype, that makes it a tensor, and not a model or its settings."""
        if self.typed_in is not None:
            self.proofs, self.typed_in = (*self.proofs, self.typed_in), None

    def at(self, place: Place) -> Self:
        moved = super().at(place)
        moved.basis = self
        moved.parts = (
            {k: v for k, v in self.parts.items() if type(v) is Tensor} if self.parts else None
        )
        return moved


class Device(Placed):
    """A `torch.device`, or a string that names an accelerator."""

    __slots__ = ("certain", "is_text")

    def __init__(self, place: Place, is_text: bool = False) -> None:
        super().__init__(place)
        self.is_text, self.certain = is_text, True


class Distribution(Placed):
    __slots__ = ("tensor_arguments",)

    def __init__(self, place: Place, rank: int | None = None) -> None:
        super().__init__(place, rank)
        self.tensor_arguments: tuple[ast.expr, ...] = ()


class Weight(Value):
    """A parameter or buffer: a tensor that is wherever its module is."""

    __slots__ = ()


WEIGHT: Final = Weight()


@dataclass(eq=False, slots=True)
class Entry:
    """An expression whose device tensor was put into a list or dict."""

    node: ast.expr
    snapshot: Snapshot
    rank: int | None
    has_graph: bool
    is_certain: bool
    used_as_tensor: bool = False


class Sequence(Value):
    """A list, tuple or iterator: exactly `items` if they are known, else any number of `rest`."""

    __slots__ = ("appended", "fields", "first_read_in", "is_list", "items", "rest")

    def __init__(
        self, items: list[Value] | None = None, rest: Value | None = None, is_list: bool = False
    ) -> None:
        self.items, self.rest, self.is_list = items, rest, is_list
        self.first_read_in: Branch | None = None  # where `[0]` shows that it is not empty
        self.appended: tuple[Value, ...] = ()  # the values behind `rest`, while they are few
        self.fields: tuple[str, ...] = ()  # of a namedtuple

    def members(self) -> list[Value]:
        known = self.items or []
        return known if self.rest is None else [*known, self.rest]


class Mapping(Value):
    """A dict with the constant keys in `items`, and other keys if there is a `rest`."""

    __slots__ = ("items", "rest")

    def __init__(self, items: dict[object, Value], rest: Value | None = None) -> None:
        self.items, self.rest = items, rest

    def members(self) -> list[Value]:
        return [*self.items.values()] if self.rest is None else [*self.items.values(), self.rest]


class Choice(Value):
    """One of a few objects or functions."""

    __slots__ = ("options",)

    def __init__(self, options: tuple[Value, ...]) -> None:
        self.options = options


class External(Value):
    """A name from outside the project, in full: `torch.nn.functional.relu`, `builtins.len`."""

    __slots__ = ("members", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self.members: dict[str, Value] = {}


class Function(Value):
    __slots__ = (
        "closure",
        "decorators",
        "given_none",
        "given_others",
        "is_cited",
        "module",
        "node",
        "owner",
        "summary",
        "was_called",
    )

    def __init__(self, node: FunctionNode | ast.Lambda, module: Module) -> None:
        self.node, self.module = node, module
        self.owner: Class | None = None
        self.closure: Frame | None = None
        self.decorators: frozenset[str] = frozenset()  # last parts of their names
        self.summary: Summary | None = None
        self.was_called = False
        # The parameters for which some call passes None, and something else that is no tensor.
        self.given_none: tuple[str, ...] = ()
        self.given_others: tuple[str, ...] = ()
        self.is_cited = False  # a fact points into its body

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


class Class(Value):
    __slots__ = ("ancestry", "frame", "members", "node", "template")

    def __init__(self, node: ast.ClassDef, frame: Frame) -> None:
        self.node, self.frame = node, frame
        self.members: dict[str, Value] = {}
        self.ancestry: list[Value] | None = None  # itself and its bases, resolved on first use
        self.template: Instance | None = None  # what `__init__` builds from unknown arguments


class RecordType(Value):
    """A class made by `collections.namedtuple`."""

    __slots__ = ("fields",)

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields = fields


class Instance(Value):
    """An object of one of the project's classes (`cls`) or of a library's (`kind`).

    `kind` is the full name of the constructor, such as `torch.optim.SGD`, and `birth` the call.
    """

    __slots__ = (
        "always_set",
        "attributes",
        "call_site",
        "cls",
        "contents",
        "has_weights",
        "hooks",
        "host_runs",
        "is_generic",
        "is_module",
        "is_patched",
        "kind",
        "learns",
        "may_be_missing",
        "moved_at",
        "optimizers",
        "owner",
        "place",
        "plain_containers",
        "registered",
        "restored_in",
        "stored_as",
    )

    def __init__(self, kind: str = "", cls: Class | None = None, call_site: CallSite | None = None):
        self.kind, self.cls, self.call_site = kind, cls, call_site
        self.attributes: dict[str, Value] = {}
        self.always_set: set[str] = set()  # the attributes that no condition guards
        self.registered: set[str] = set()  # the names of its buffers
        self.hooks: tuple[tuple[str, Value], ...] = ()  # by the method that added each
        self.host_runs: tuple[Frame, ...] = ()  # where it was given inputs made on the host
        self.is_patched = False  # its weights are replaced after it is built
        self.contents: Value | None = None  # layers of a Sequential, items of a dataset...
        self.place: Place = ()
        self.is_module = self.has_weights = self.learns = self.may_be_missing = False
        self.is_generic = False  # attributes that it lacks come from its class's template
        self.owner: Instance | None = None  # the module whose `.to()` reaches it
        self.stored_as: Origin | None = None  # the plain list or dict that hides it from `.to()`
        self.plain_containers: dict[str, Origin] = {}  # attributes that are lists or dicts
        self.moved_at = -1  # when it last left the host, or returned to it
        self.optimizers: tuple[Instance, ...] = ()
        self.restored_in: Snapshot | None = None  # where an optimizer's state was loaded


@dataclass(eq=False, slots=True)
class CallSite:
    """The call that made an object, and the calls that then returned it, innermost first."""

    node: ast.Call
    snapshot: Snapshot | None  # kept only where a repair may need it
    returned_by: CallSite | None = None


class Loader(Value):
    """A DataLoader."""

    __slots__ = (
        "batches",
        "call_site",
        "collate",
        "dataset",
        "escapes",
        "hides_tensors",
        "yields_objects",
    )

    def __init__(self, call_site: CallSite, dataset: Value, collate: Value | None) -> None:
        self.call_site, self.dataset, self.collate = call_site, dataset, collate
        self.batches: list[Origin] = []  # one for each loop over it
        self.escapes = False
        self.yields_objects = False  # of the project's classes, whose `.to()` may work in place
        self.hides_tensors = False  # in objects that have no `.to()`


class IterableWrapper(Value):
    """A lazy wrapper around iterables: `enumerate`, `zip`, `iter`, `tqdm`, `MpDeviceLoader`..."""

    __slots__ = ("kind", "node", "place", "sources")

    def __init__(self, kind: str, node: ast.Call, sources: list[Value], place: Place = ()) -> None:
        self.kind, self.node, self.sources = kind, node, sources
        self.place = place  # where it moves what it yields, if it does


class Method(Value):
    """A method of `receiver`: one of the project's `function`s, or else a library's by `name`."""

    __slots__ = ("function", "name", "receiver")

    def __init__(self, receiver: Value, name: str, function: Function | None = None) -> None:
        self.receiver, self.name, self.function = receiver, name, function


class Partial(Value):
    """A `functools.partial`."""

    __slots__ = ("callee", "given")

    def __init__(self, callee: Value, given: Arguments) -> None:
        self.callee, self.given = callee, given


class Super(Value):
    __slots__ = ("after", "receiver")

    def __init__(self, receiver: Value, after: Class) -> None:
        self.receiver, self.after = receiver, after


class Namespace(Value):
    """One of the project's modules, as an imported object."""

    __slots__ = ("module",)

    def __init__(self, module: Module) -> None:
        self.module = module


class Import(Value):
    """An imported name, which is resolved on first use so that import cycles stay harmless."""

    __slots__ = ("importer", "level", "member", "path", "resolved")

    def __init__(self, importer: Module, path: str, level: int, member: str | None) -> None:
        self.importer, self.path, self.level, self.member = importer, path, level, member
        self.resolved: Value | None = None
