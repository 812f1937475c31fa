"""What the tables say about operations, tried on real tensors."""

from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from placefix.overlays import numpy as numpy_overlay
from placefix.torchapi import operations

SPACES = [resolve_name(name) for name in operations.NAMESPACES]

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
    arguments = (0, 1) if name == "numpy.swapaxes" else ()
    result = resolve_name(name)(torch.ones(2, 2, device="meta"), *arguments)
    assert not isinstance(result, np.ndarray)


@each(numpy_overlay.REDUCES | numpy_overlay.ELEMENTWISE | numpy_overlay.MAKES_ARRAY)
def test_the_numpy_function_exists(name):
    assert callable(resolve_name(name))
