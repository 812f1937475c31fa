"""The record that says what one PyTorch operation does."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class Placement(Enum):
    """Which operands must share a device, which is then the result's."""

    ALL = auto()
    LIST = auto()  # those in the list that comes first: `cat([a, b], dim)`
    FIRST = auto()  # the first alone; others give a shape, or data to copy: `a.copy_(b)`
    EACH = auto()  # none, and each result is where its operand is: `broadcast_tensors(a, b)`
    LIKE = auto()  # it creates a tensor where the first is, unless given `device=`
    MOVED = auto()  # it may change its receiver's device: `a.to(b)`
    HOST = auto()  # the result is on the host: `a.cpu()`, `a.numpy()`


class Returns(Enum):
    TENSOR = auto()
    SEVERAL = auto()  # a tuple of tensors
    SEVERAL_ON_REQUEST = auto()  # with `return_*=True` or `as_tuple=True`
    SEVERAL_IF_UNARY = auto()  # `where(mask)`, but not `where(mask, a, b)`
    VALUES_AND_INDICES = auto()
    VALUES_AND_INDICES_ALONG_DIM = auto()  # `a.max(1)`, but not `a.max()` or `a.max(b)`
    NUMBER = auto()  # a Python number or bool
    SHAPE = auto()  # a number, if given a `dim`
    LIST = auto()  # nested Python lists, or a number for a 0-dim tensor
    ARRAY = auto()  # numpy's
    OTHER = auto()  # no tensor operation: `torch.save`


class Rank(Enum):
    """How many dimensions the result has."""

    SAME = auto()  # as the operand that has most
    ZERO = auto()
    REDUCED = auto()  # none without a `dim`; else fewer, unless `keepdim`
    LOSS = auto()  # none, unless `reduction="none"`
    ONE_MORE = auto()
    OF_SIZES = auto()  # one for each size given: `a.view(2, -1)`
    OF_SECOND = auto()  # `a.view_as(b)`
    AT_LEAST_ONE = auto()
    MAY_DROP = auto()  # depends on the arguments: `einsum`, `matmul`
    SQUEEZED = auto()  # depends on the sizes
    UNKNOWN = auto()


class DType(Enum):
    """The kind of the result's elements; for values and indices, of the values."""

    BOOL = auto()
    INTEGER = auto()
    FLOAT = auto()  # or complex, for complex operands
    SAME = auto()  # as the first operand
    SUMMED = auto()  # as the first operand, but integer for bool
    PROMOTED = auto()  # the widest among the operands, Python numbers included
    GIVEN = auto()  # what an argument names, or else as the first operand: `a.to(b)`
    UNKNOWN = auto()


class Storage(Enum):
    NEW = auto()
    VIEW = auto()  # always shares the first operand's memory
    MAY_SHARE = auto()  # copies only where it must: `reshape`, `float`, `to`
    UNKNOWN = auto()


class Method(Enum):
    """What a call of the method shows about its receiver."""

    TENSOR_ONLY = auto()  # arrays, data frames and Python's own types lack it
    TENSOR_ONLY_WITH_INTEGERS = auto()  # `a.view(-1)` and `a.size(0)`, but not `queue.size()`
    SHARED = auto()  # arrays, data frames or modules have it too, to the same effect
    UNKNOWN = auto()  # nothing: tensors lack it, or unrelated objects have it


class Parameter(NamedTuple):
    position: int
    keyword: str


@dataclass(frozen=True, slots=True)
class Operation:
    """Positions count as in the function: a method's receiver is argument 0."""

    placement: Placement = Placement.ALL
    host_scalars_pass: bool = True  # a 0-dim host tensor is read as a number
    has_number_overload: bool = False  # or only beside a Python number: `a.clamp(0, b)`
    host_arguments: tuple[Parameter, ...] = ()  # must be on the host
    tensor_arguments: tuple[int, ...] = (0,)  # must be tensors, or lists of them
    returns: Returns = Returns.TENSOR
    rank: Rank = Rank.SAME
    dim_position: int = 1  # of the `dim` of a reduction
    dtype: DType = DType.UNKNOWN
    storage: Storage = Storage.UNKNOWN
    method: Method = Method.UNKNOWN
    in_place: bool = False
    detaches: bool = False  # no gradient flows, whatever the dtype
    is_random: bool = False  # draws from the generator of its operand's device
    has_dynamic_shape: bool = False  # the result's shape depends on the data
    is_full_precision: bool = False  # autocast never leaves the result in half precision

    @property
    def cuts_graph(self) -> bool:
        return self.detaches or self.dtype in (DType.BOOL, DType.INTEGER)

    @property
    def keeps_elements(self) -> bool:
        """Whether it only casts or rearranges all of one tensor, as `float` and `view` do."""
        return (
            self.storage in (Storage.VIEW, Storage.MAY_SHARE)
            and (self.placement is Placement.ALL or self.rank is Rank.OF_SIZES)
            and (self.returns, self.tensor_arguments, self.in_place)
            == (Returns.TENSOR, (0,), False)
        )

    @property
    def reads_metadata(self) -> bool:
        """Whether it answers the same on any device, and without the elements: `size`, `dim`."""
        is_own = self.method in (Method.TENSOR_ONLY, Method.TENSOR_ONLY_WITH_INTEGERS)
        return is_own and self.returns in (Returns.NUMBER, Returns.SHAPE)

    @property
    def moves(self) -> bool:
        changes_device = self.placement in (Placement.MOVED, Placement.HOST)
        return changes_device and self.returns is Returns.TENSOR
