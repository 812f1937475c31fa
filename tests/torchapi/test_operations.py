"""What the tables say about operations, tried on real tensors."""

from contextlib import suppress
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from torch.nn import functional

from placefix.simulate import optable
from placefix.torchapi import ecosystem, operations

SPACES = [resolve_name(name) for name in operations.NAMESPACES]
OPERATIONS = (
    operations.TO_NUMBER
    | operations.COMPARES_TO_BOOL
    | operations.FIRST_DECIDES
    | operations.NO_HOST_SCALARS
    | operations.SEVERAL_RESULTS
    | operations.SEVERAL_RESULTS_ALONG_A_DIMENSION
    | operations.REDUCTIONS
    | operations.LOSSES
    | operations.ADDS_DIMENSIONS
    | operations.MAY_DROP_DIMENSIONS
    | operations.CUTS_GRAPH
    | operations.RANDOM
)

pytestmark = pytest.mark.filterwarnings("ignore")


def each(names):
    return pytest.mark.parametrize("name", sorted(names))


def functions(name, spaces=SPACES):
    spellings = ((space, form) for space in spaces for form in (name, f"{name}_"))
    return [getattr(space, form) for space, form in spellings if hasattr(space, form)]


def results(name, *attempts, spaces=SPACES):
    """What the operation returns, in every spelling, for those arguments that it accepts."""
    found = []
    for function in functions(name, spaces):
        for arguments in attempts:
            with suppress(TypeError, RuntimeError, ValueError, IndexError, AttributeError):
                found.append(function(*arguments))
    assert found, "it accepts none of the arguments"
    return found


@each(OPERATIONS)
def test_the_operation_exists(name):
    assert functions(name)


@each(operations.NOT_OPERATIONS)
def test_the_function_exists(name):
    assert callable(getattr(torch, name))


@each(operations.TO_NUMBER | operations.COMPARES_TO_BOOL)
def test_the_result_is_a_python_value(name):
    one = torch.ones(1)
    assert all(isinstance(result, int | float) for result in results(name, (one,), (one, one)))


@each(operations.TAKES_A_NUMBER_FIRST)
def test_a_number_may_come_first(name):
    attempts = (1, torch.ones(2)), (1, torch.ones(2).long())
    assert all(map(torch.is_tensor, results(name, *attempts, spaces=[torch])))


@each(operations.SEVERAL_RESULTS)
def test_the_result_is_a_tuple(name):
    square = torch.eye(2)
    attempts = (square,), (square, 1), (square, [1, 1]), (square, square), (square[0], square[0])
    assert all(isinstance(result, tuple) for result in results(name, *attempts))


@each(operations.SEVERAL_RESULTS_ALONG_A_DIMENSION)
def test_the_result_is_a_tuple_only_along_a_dimension(name):
    assert all(isinstance(result, tuple) for result in results(name, (torch.eye(2), 0)))
    assert all(torch.is_tensor(result) for result in results(name, (torch.eye(2),)))


@each(operations.REDUCTIONS)
def test_a_reduction_leaves_no_dimension(name):
    row = torch.ones(2)
    arguments = {"dist": (row, row), "dot": (row, row), "logsumexp": (row, 0)}
    assert {result.dim() for result in results(name, arguments.get(name, (torch.eye(2),)))} == {0}


@each(operations.LOSSES - {"ctc_loss"})
def test_a_loss_leaves_no_dimension(name):
    rows, labels = torch.full((2, 2), 0.5), torch.ones(2).long()
    attempts = (rows, rows), (rows, labels), (rows, rows, rows), (rows, rows, labels)
    assert {result.dim() for result in results(name, *attempts, spaces=[functional])} == {0}


@each(operations.ADDS_DIMENSIONS)
def test_the_result_has_a_dimension(name):
    one, row = torch.tensor(1), torch.ones(1)
    on_a_scalar = (one,), (one, 0), (one, 1), (one, row), (one, row.bool()), ([one, one],)
    on_a_row = (row,), (row, row), (row, 1), ([row, row],), (row.long(),), (row, 0, (1, 1))
    found = filter(torch.is_tensor, results(name, *on_a_scalar, *on_a_row))
    assert min(result.dim() for result in found) > 0


@each(operations.CUTS_GRAPH)
def test_no_gradient_flows(name):
    row = torch.ones(2, requires_grad=True) * 1
    method = getattr(row, name)
    compares = name in ("eq", "ne", "lt", "le", "gt", "ge", "multinomial")
    assert not method(*[1] * compares).requires_grad


@each(operations.FIRST_DECIDES - {"sort"})  # its schemas include the sorting of lists
def test_the_simulator_agrees_that_the_first_operand_decides(name):
    has_own_handler = name in ("index_put", "tensor_split")
    assert has_own_handler or any(map(optable.first_decides, (name, f"{name}_")))


@each(operations.TENSOR_ONLY_METHODS - {"size", "view"})
def test_arrays_and_builtins_lack_these_methods(name):
    assert callable(getattr(torch.Tensor, name))
    assert not any(hasattr(kind, name) for kind in (np.ndarray, list, dict, str, int, float))


@each(operations.SHARED_METHODS | operations.MOVES)
def test_tensors_or_modules_have_these_methods(name):
    assert callable(getattr(torch.Tensor, name, None) or getattr(torch.nn.Module, name))


@each(operations.TENSOR_ATTRIBUTES)
def test_these_attributes_keep_the_device(name):
    tensor = torch.ones(2, 2, dtype=torch.cfloat, device="meta")
    tensor.grad = torch.ones_like(tensor)
    assert getattr(tensor, name).is_meta


@each(ecosystem.NUMPY_LEAVES_ALONE - {"numpy.random.seed"})
def test_numpy_does_not_convert_the_tensor(name):
    arguments = (0, 1) if name == "numpy.swapaxes" else ()
    result = resolve_name(name)(torch.ones(2, 2, device="meta"), *arguments)
    assert not isinstance(result, np.ndarray)


@each(ecosystem.NUMPY_TO_NUMBER | ecosystem.NUMPY_TO_ARRAY)
def test_the_numpy_function_exists(name):
    assert callable(resolve_name(name))
