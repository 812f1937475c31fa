"""Abstract values for data: what is known about an expression, short of running it."""

from __future__ import annotations

import ast
from copy import copy
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum, StrEnum
from functools import cache
from typing import Final, NamedTuple, Self

from placefix.interpreter.places import Place
from placefix.model.changes import ContainerKind
from placefix.source.file import SourceFile

# A rank is a number of dimensions, None where it is unknown, or SOME for "one or more".
SOME: Final = -1

# The conditional blocks around a point, outermost first. Code that runs in a branch also runs
# whenever a branch that extends it does.
Branch = tuple[int, ...]


class Moment(NamedTuple):
    branch: Branch
    statement: ast.stmt
    time: int


class Value:
    __slots__ = ()


@dataclass(frozen=True, eq=False, slots=True)
class Constant(Value):
    value: object


@dataclass(frozen=True, eq=False, slots=True)
class Plain(Value):
    """A value that has no device and no parts worth following."""

    kind: str


@dataclass(frozen=True, eq=False, slots=True)
class DeviceTest(Value):
    """The answer to a question about the device: `x.is_cuda`, `torch.cuda.device_count()`."""

    on_gpu: bool | None = None  # its truth where the program uses a GPU
    is_assumed: bool = False  # the analysis takes a GPU to be there, and so takes that answer
    is_about_several: bool = False  # as `gpus > 1` is, so a GPU may run either side

    def negated(self) -> DeviceTest:
        return self if self.on_gpu is None else DeviceTest(not self.on_gpu, self.is_assumed)


@dataclass(frozen=True, eq=False, slots=True)
class External(Value):
    """A name from outside the project, in full: `torch.nn.functional.relu`, `builtins.len`."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class ComputedModule(External):
    """What `importlib.import_module` gives."""

    prefix: str  # of its name, if the rest is computed


@cache
def external(name: str) -> External:
    return External(name)


@dataclass(frozen=True, eq=False, slots=True)
class RecordType(Value):
    """A class made by `collections.namedtuple`."""

    fields: tuple[str, ...]


NONE: Final = Constant(None)
TRUE: Final = Constant(True)
FALSE: Final = Constant(False)
DEFAULT_CPU: Final = Constant("cpu")  # a parameter's default, which the caller did not ask for
FIRST_COUNT: Final = Constant(0)  # a loop's counter, on its first pass
HOST_TYPE: Final = Constant("cpu")  # the `.device.type` of a tensor that is on the host
GPU_IS_THERE: Final = DeviceTest(on_gpu=True, is_assumed=True)  # `torch.cuda.is_available()`
NUMBER: Final = Plain("number")
TYPE_TEST: Final = Plain("type test")  # the unknown answer of `isinstance` or `is None`
TEXT: Final = Plain("text")
SHAPE: Final = Plain("shape")
SLICE: Final = Plain("slice")
DTYPE: Final = Plain("dtype")
ARRAY: Final = Plain("numpy array")
WEIGHT: Final = Plain("weight")  # a parameter or buffer, which is wherever its module is
OPTIONAL_WEIGHT: Final = Plain("weight or None")  # as a `bias` is
WEIGHTS: Final = (WEIGHT, OPTIONAL_WEIGHT)


class Certainty(IntEnum):
    """On which paths a value is the tensor, or the device, that it is taken for."""

    SOMETIMES = 0
    UNLESS_NONE = 1
    UNLESS_UNBOUND = 2
    ALWAYS = 3


class Other(StrEnum):
    """What a value is where it is no tensor."""

    UNBOUND = "unbound"
    NONE = "None"
    NUMBER = "a number"
    TEXT = "a string"
    ARRAY = "a numpy array"
    SEQUENCE = "a list or tuple"
    MAPPING = "a dict"
    FUNCTION = "a function"
    OBJECT = "an object that cannot be moved like a tensor"
    NO_DEVICE = "something other than a device"
    WITHOUT_PARAMETERS = "a model without parameters"
    PACKED = "a `PackedSequence`"


@dataclass(eq=False, slots=True)
class Placed(Value):
    """A value that may have a device."""

    place: Place = ()
    rank: int | None = None
    _: KW_ONLY
    certainty: Certainty = Certainty.SOMETIMES
    alternative: Other | None = None  # what it is known to be along some other path
    proofs: tuple[Branch, ...] = ()  # branches that would crash if it were not a tensor
    result_of: tuple[str, ...] = ()  # the names that the unknown function which made it may have
    is_presumed: bool = False  # only an annotation says that it is a tensor, and no number
    confirmed_in: tuple[Branch, ...] = ()  # branches that bear that annotation out
    first_read: Moment | None = None  # of an attribute or item, which then exists
    moved_at: int = -1  # last, in place, by the `CLOCK`

    @property
    def is_certain(self) -> bool:
        return self.certainty is Certainty.ALWAYS

    @property
    def is_tensor_or_none(self) -> bool:
        return self.certainty is Certainty.UNLESS_NONE

    def at(self, place: Place) -> Self:
        """The same value, somewhere else."""
        moved = copy(self)
        moved.place = place
        return moved


@dataclass(eq=False, slots=True)
class Insertion:
    """An expression whose device tensor was put into a list or dict."""

    file: SourceFile
    node: ast.expr
    rank: int | None
    has_graph: bool
    is_certain: bool
    is_used_as_tensor: bool = False  # after it was taken out again


@dataclass(eq=False, slots=True, kw_only=True)
class Tensor(Placed):
    certainty: Certainty = Certainty.ALWAYS
    has_graph: bool = False
    is_parameter: bool = False
    is_unregistered: bool = False  # a parameter on the host, for a model that has yet to take it
    is_packed: bool = False  # a `PackedSequence`, which has `.to()` and little else
    may_be_broadcast: bool = False  # its rank takes an unknown operand for a number
    insertions: tuple[Insertion, ...] = ()

    def as_doubtful(self, alternative: Other | None = None) -> Self:
        """Mark a new value as a tensor along some paths only."""
        self.certainty, self.alternative = Certainty.SOMETIMES, alternative
        return self

    def once_read(self) -> Self:
        """Reading a variable that is not bound raises, so what has been read is the tensor."""
        read = self.at(self.place)
        read.certainty, read.alternative = Certainty.ALWAYS, None
        return read

    def without_insertions(self) -> Tensor:
        plain = self.at(self.place) if self.insertions else self
        plain.insertions = ()
        return plain


@dataclass(eq=False, slots=True, kw_only=True)
class Unknown(Placed):
    """A value of unknown type, with the evidence that the code's use of it has given so far."""

    is_device: bool = False  # it was given as one
    is_dtype: bool = False  # likewise
    given_in: tuple[Branch, ...] = ()  # the branches where it was given as a device
    is_tested: bool = False  # as in `if gpu:` or `gpu >= 0`
    as_flag: DeviceTest | None = None  # if a condition on it chooses between the CPU and a GPU
    is_looked_up: bool = False  # by a computed name, in a module or in a table of constructors
    has_computed_stores: bool = False  # by `setattr`, as from a file of settings
    is_from_getattr: bool = False  # of an object or of a module that is not known
    layer_of: Value | None = None  # the model whose `children()` or `modules()` gave it
    is_loss: bool = False  # a function or object that computes one, from tensors on one device
    is_from_numpy: bool = False  # or from a data set, so it is likely an array if it has a shape
    is_options: bool = False  # of the command line, and so no layer of a model that keeps them
    is_module: bool = False
    is_namespace: bool = False  # of functions that are named like a tensor's methods
    is_picked: bool = False  # out of others that it stands for
    is_output: bool = False  # of a module, so its parts are on the same device
    may_be_array: bool = False  # the code allows for its being a tensor or a numpy array
    has_shape: bool = False
    is_indexed: bool = False  # by a computed key
    shaped_in: Branch | None = None  # where its shape was first asked for
    typed_in: Branch | None = None  # where its `.dtype` was given to PyTorch
    basis: Unknown | None = None  # this is a tensor if that is
    same_type_as: Unknown | None = None  # that is a tensor if this is
    item_of: Unknown | None = None  # likewise, if that has a shape, unlike a list or a dict
    held_by: Place = ()  # of the module that has it as an attribute
    inside: Value | None = None  # the library's model that it is a part of
    parts: dict[str, Value] | None = None  # by their code: ".weight", "[0]"
    stored_at: dict[str, int] | None = None  # when each was last replaced, by the `CLOCK`

    def is_replaced_after(self, key: str, time: int) -> bool:
        return (self.stored_at or {}).get(key, -1) > time

    def note_shape(self, branch: Branch) -> None:
        self.has_shape = True
        if self.shaped_in is None or len(branch) < len(self.shaped_in):
            self.shaped_in = branch
        self.note_array_use()

    def note_array_use(self) -> None:
        """An array with a PyTorch dtype is a tensor; a model or its settings have a dtype too."""
        if self.typed_in is not None:
            self.proofs, self.typed_in = (*self.proofs, self.typed_in), None

    def at(self, place: Place) -> Self:
        moved = Placed.at(self, place)
        moved.basis = self
        moved.parts = {k: v for k, v in (self.parts or {}).items() if isinstance(v, Tensor)} or None
        return moved


@dataclass(eq=False, slots=True, kw_only=True)
class Device(Placed):
    """A `torch.device`, or a string that names an accelerator."""

    certainty: Certainty = Certainty.ALWAYS
    may_be_text: bool = False
    may_be_unset: bool = False  # an option that the program tests, as in `args.device or "cuda"`


@dataclass(eq=False, slots=True, kw_only=True)
class Distribution(Placed):
    tensor_arguments: tuple[ast.expr, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class DTypeOf(Value):
    """`source.dtype`."""

    source: Placed


@dataclass(frozen=True, eq=False, slots=True)
class TypeName(Value):
    """`x.type()`, which names the device too: `"torch.cuda.FloatTensor"`."""

    place: Place


@dataclass(eq=False, slots=True, kw_only=True)
class Container(Value):
    builtin: ContainerKind | None = None  # its exact type, if it has that on every path
    is_changed: bool = False  # in place, which a copy of it would not share


@dataclass(eq=False, slots=True)
class Sequence(Container):
    """A list, tuple or iterator: exactly `items` if they are known, else any number of `rest`."""

    items: list[Value] | None = None
    rest: Value | None = None
    is_list: bool = False
    fields: tuple[str, ...] = ()  # of a namedtuple
    first_read_in: Branch | None = None  # where `[0]` shows that it is not empty
    appended: tuple[Value, ...] = ()  # the values behind `rest`, while they are few
    forms: tuple[Sequence, ...] = ()  # the tuples of different lengths that it is one of
    is_lazy: bool = False  # a generator, whose code runs only when it is read
    is_subset: bool = False  # of another, from a slice or a filter

    def members(self) -> list[Value]:
        known = self.items or []
        return known if self.rest is None else [*known, self.rest]

    def kinds(self) -> list[Value]:
        """Its members, as far as they were kept apart."""
        return list(self.appended) or self.members()


@dataclass(eq=False, slots=True)
class Mapping(Container):
    """A dict with the constant keys in `items`, and other keys if there is a `rest`."""

    items: dict[object, Value]
    rest: Value | None = None
    is_of_a_subclass: bool = False  # with a default or an order, which a plain copy would lack

    def members(self) -> list[Value]:
        return [*self.items.values()] if self.rest is None else [*self.items.values(), self.rest]


@dataclass(eq=False, slots=True)
class Choice(Value):
    """One of a few objects, functions or types."""

    options: tuple[Value, ...]


@dataclass(eq=False, slots=True)
class IterableWrapper(Value):
    """A lazy wrapper around iterables: `enumerate`, `zip`, `iter`, `tqdm`, `MpDeviceLoader`..."""

    kind: str
    node: ast.Call
    sources: list[Value]
    place: Place = ()  # where it moves what it yields, if it does


def constant_of(value: Value | None) -> object:
    return value.value if isinstance(value, Constant) else None


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, Choice) else (value,)


def rank_of(value: Value | None) -> int | None:
    return value.rank if isinstance(value, Placed) else None


def has_graph(value: Value | None) -> bool:
    return isinstance(value, Tensor) and value.has_graph


def has_shape(value: Value | None) -> bool:
    return isinstance(value, Unknown) and value.has_shape


def is_certain(value: Value | None) -> bool:
    """Whether it is a tensor, or a device, on every path."""
    return isinstance(value, Placed) and value.is_certain


def is_device(value: Value | None) -> bool:
    return isinstance(value, Device) or (isinstance(value, Unknown) and value.is_device)


def other_type(value: Value) -> Other | None:
    """What other than a tensor it is known to be, on some path."""
    if isinstance(value, Placed):
        return value.alternative
    if isinstance(value, Sequence | Mapping):
        return Other.SEQUENCE if isinstance(value, Sequence) else Other.MAPPING
    return Other.NONE if value is NONE else _OTHERS.get(widened(value))


_OTHERS: dict[Value, Other] = {NUMBER: Other.NUMBER, TEXT: Other.TEXT, ARRAY: Other.ARRAY}


def widened(value: Value) -> Value:
    """Forget all of a simple value but its type."""
    if isinstance(value, Constant):
        if isinstance(value.value, int | float):
            return NUMBER
        return TEXT if isinstance(value.value, str) else Unknown()
    if value is TYPE_TEST or isinstance(value, DeviceTest):
        return NUMBER
    return DTYPE if isinstance(value, DTypeOf) else TEXT if isinstance(value, TypeName) else value
