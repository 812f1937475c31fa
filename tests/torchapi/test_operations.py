"""What the tables say about operations, tried on real tensors."""

from contextlib import suppress
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from support.interpreters import with_torch_xla
from support.samples import SAMPLED, halved_by_autocast, samples

from placefix.overlays import numpy as numpy_overlay
from placefix.torchapi import operations
from placefix.torchapi.operation import DType, Method, Rank, Returns, Storage

SPACES = [resolve_name(name) for name in operations.NAMESPACES]
# They accept integers, which no layer's weights or outputs are.
LEARNED_FLOATS = {"embedding", "linear", "hinge_embedding_loss"}

pytestmark = pytest.mark.filterwarnings("ignore")


def each(names):
    return pytest.mark.parametrize("name", sorted(names))


def functions(name, spaces=SPACES):
    spellings = ((space, form) for space in spaces for form in (name, f"{name}_"))
    return [getattr(space, form) for space, form in spellings if hasattr(space, form)]


@each(operations.OPERATIONS)
def test_the_operation_exists(name):
    assert functions(name, [*SPACES, torch.nn.Module, torch.nn.utils.rnn])


@each(operations.TENSOR_ATTRIBUTES)
def test_these_attributes_keep_the_device(name):
    tensor = torch.ones(2, 2, dtype=torch.cfloat, device="meta")
    tensor.grad = torch.ones_like(tensor)
    assert getattr(tensor, name).is_meta


@each(numpy_overlay.LEAVES_ALONE - {"numpy.random.seed"})
def test_numpy_does_not_convert_the_tensor(name):
    arguments = (0, 1) if name.endswith(("axes", "axis")) else (2,) * ("split" in name)
    if name.endswith("along_axis"):
        arguments = (np.zeros((2, 2), int), *[0.0] * ("put" in name), 1)
    has_values = name == "numpy.nonzero"  # a gradient forbids conversion as well
    tensor = torch.ones(2, 2, device="cpu" if has_values else "meta", requires_grad=has_values)
    if name == "numpy.dsplit":
        tensor = tensor[None]
    result = resolve_name(name)(tensor, *arguments)
    assert not isinstance(result, np.ndarray)


@each(numpy_overlay.REDUCES | numpy_overlay.ELEMENTWISE | numpy_overlay.MAKES_ARRAY)
def test_the_numpy_function_exists(name):
    assert callable(resolve_name(name))


def every_sample(holds=lambda record: True):
    found = [one for name in SAMPLED for one in samples(name) if holds(one.record)]
    assert found
    return found


def first(result):
    return result if isinstance(result, torch.Tensor) else result[0]


def gives_tensors(record):
    return record.returns not in (Returns.NUMBER, Returns.SHAPE, Returns.LIST, Returns.ARRAY)


def refuted(holds, check):
    """The calls for which `check` is false, among those whose record `holds` is true of."""
    return [str(sample) for sample in every_sample(holds) if not check(sample)]


def test_every_operation_has_a_sample():
    assert [name for name in SAMPLED if not samples(name)] == []


def test_returns():
    def check(sample):
        tensors = sample.tensors()
        result = sample.call(tensors)
        function = resolve_name(sample.function)
        match sample.record.returns:
            case Returns.TENSOR if sample.name == "pack_padded_sequence":
                return isinstance(result.data, torch.Tensor)
            case Returns.TENSOR:
                return isinstance(result, torch.Tensor)
            case Returns.SEVERAL:
                return isinstance(result, tuple | list) and all(map(torch.is_tensor, result))
            case Returns.SEVERAL_ON_REQUEST:
                request = "as_tuple" if sample.name == "nonzero" else "return_counts"
                return (
                    torch.is_tensor(result) and type(function(*tensors, **{request: True})) is tuple
                )
            case Returns.SEVERAL_IF_UNARY:
                return torch.is_tensor(result) and type(torch.where(tensors[0])) is tuple
            case Returns.VALUES_AND_INDICES:
                return result.indices.dtype is torch.long
            case Returns.VALUES_AND_INDICES_ALONG_DIM:
                return torch.is_tensor(result) and function(tensors[0], 1).indices.dim() == 1
            case Returns.NUMBER:
                return isinstance(result, int | float)
            case Returns.SHAPE:
                return type(result) is torch.Size and type(function(*tensors, 0)) is int
            case Returns.LIST:
                return type(result) is list
            case Returns.ARRAY:
                return type(result) is np.ndarray

    assert refuted(lambda record: True, check) == []


def test_rank():
    def check(sample):
        tensors, record = sample.tensors(), sample.record
        ranks = [tensor.dim() for tensor in tensors]
        rank = first(sample.call(tensors)).dim()
        function = resolve_name(sample.function)
        match record.rank:
            case Rank.SAME:
                return rank == max(ranks)
            case Rank.ZERO:
                return rank == 0
            case Rank.LOSS if "functional" not in sample.function:  # private, and unreduced
                return sample.function == f"torch.{sample.name}"
            case Rank.LOSS:
                return rank == 0 < function(*sample.arguments(tensors), reduction="none").dim()
            case Rank.REDUCED:
                before_dim = [tensors[0], 2][: record.dim_position]
                return first(function(*before_dim, dim=1)).dim() == 1 and (
                    rank == 0 or len(sample.arguments(tensors)) > 1
                )
            case Rank.ONE_MORE:
                return rank == ranks[0] + 1
            case Rank.OF_SIZES:
                return rank == len(sample.arguments(tensors)[1])
            case Rank.OF_SECOND:
                return rank == ranks[1]
            case Rank.AT_LEAST_ONE:
                return rank >= 1
            case Rank.MAY_DROP | Rank.SQUEEZED:
                return rank <= max(ranks)

    assert refuted(lambda r: gives_tensors(r) and r.rank is not Rank.UNKNOWN, check) == []


def kind(value):
    if isinstance(value, tuple | list):
        return kind(value[0])
    if isinstance(value, torch.Tensor | np.ndarray):
        return kind(torch.zeros(1, dtype=torch.as_tensor(value).dtype).item())
    return float if isinstance(value, complex) else type(value)


def test_dtype():
    def expected(record, given):
        match record.dtype:
            case DType.BOOL | DType.INTEGER | DType.FLOAT:
                return {DType.BOOL: bool, DType.INTEGER: int, DType.FLOAT: float}[record.dtype]
            case DType.SAME:
                return given[0]
            case DType.SUMMED:
                return int if given[0] is bool else given[0]
            case DType.PROMOTED:
                return max(given, key=[bool, int, float].index)
            case DType.GIVEN:
                return float

    def check(sample):
        own = sample.tensors()
        # The first operand, and then all, are tried as integers and as bools.
        variants = [own] + [
            [t.to(dtype) if t.is_floating_point() and n < count else t for n, t in enumerate(own)]
            for dtype in (torch.long, torch.bool)
            for count in (1, len(own))
            if sample.record.dtype is not DType.GIVEN and sample.name not in LEARNED_FLOATS
        ]
        return all(
            kind(sample.call([t.clone() for t in tensors]))
            is expected(sample.record, list(map(kind, tensors)))
            for tensors in filter(sample.accepts, variants)
        )

    assert refuted(lambda record: record.dtype is not DType.UNKNOWN, check) == []


def test_storage_and_in_place():
    def check(sample):
        tensors, record = sample.tensors(), sample.record
        result = first(sample.call(tensors))
        shares = result.untyped_storage().data_ptr() == tensors[0].untyped_storage().data_ptr()
        if record.in_place:
            return result is tensors[0]
        return record.storage is Storage.MAY_SHARE or shares == (record.storage is Storage.VIEW)

    assert refuted(gives_tensors, check) == []


def test_cuts_graph():
    def check(sample):
        tensors = [one.requires_grad_(one.is_floating_point()) * 1 for one in sample.tensors()]
        return not first(sample.call(tensors)).requires_grad

    assert refuted(lambda record: gives_tensors(record) and record.cuts_graph, check) == []


def test_is_random():
    def check(sample):
        state = torch.get_rng_state()
        sample.call(sample.tensors())
        return state.equal(torch.get_rng_state()) != sample.record.is_random

    assert refuted(lambda record: True, check) == []


def test_has_dynamic_shape():
    def check(sample):
        own = sample.tensors()
        zeros = list(map(torch.zeros_like, own))
        if not sample.accepts(zeros):
            return not sample.record.has_dynamic_shape
        differs = first(sample.call(own)).shape != first(sample.call(zeros)).shape
        return differs == sample.record.has_dynamic_shape

    # The lengths and the repeats are a shape in themselves, but most often Python's own numbers.
    differing = refuted(gives_tensors, check)
    assert [one for one in differing if "pack_padded" not in one and "interleave" not in one] == []


def test_tensor_arguments_refuse_numbers():
    def check(sample):
        for position in sample.record.tensor_arguments:
            arguments = sample.arguments(sample.tensors())
            if position < len(arguments):
                arguments[position] = 1
                with suppress(TypeError, AttributeError, RuntimeError):
                    resolve_name(sample.function)(*arguments)
                    return False
        return True

    assert refuted(lambda record: record.tensor_arguments, check) == []


@each(operations.OPERATIONS)
def test_method(name):
    method = operations.OPERATIONS[name].method
    others = (np.ndarray, list, dict, set, str, bytes, int, float)
    if method is not Method.UNKNOWN:
        assert hasattr(torch.Tensor, name)
    if method is Method.TENSOR_ONLY:
        assert [other for other in others if hasattr(other, name)] == []


def test_which_methods_take_a_tensor_first():
    def takes_one(name, *others):
        try:
            getattr(torch.ones(2, 2), name)(torch.ones(2, 2), *others)
        except Exception as error:
            return not isinstance(error, TypeError)
        return True

    telling = (n for n, one in operations.OPERATIONS.items() if one.method is not Method.UNKNOWN)
    more = [(), (1,), (torch.ones(2, 2),), (torch.ones(2, 2),) * 2]
    found = {name for name in telling if any(takes_one(name, *others) for others in more)}
    assert found == operations.TAKE_A_TENSOR


def test_the_properties_of_a_tensor():
    properties = [name for name in dir(torch.Tensor) if not callable(getattr(torch.Tensor, name))]
    assert list(filter(operations.tensors_lack, [*properties, "edge_index"])) == ["edge_index"]


def test_is_full_precision_under_xla_autocast():
    halved = with_torch_xla(halved_by_autocast)
    assert "huber_loss" in halved
    assert [name for name in halved if operations.operation(name).is_full_precision] == []
