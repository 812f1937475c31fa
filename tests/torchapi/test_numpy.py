"""What the numpy overlay says of tensors is what numpy does with them."""

import numpy as np
import pytest
import torch

from placefix.overlays.numpy import UFUNCS, WRAP_THEIR_RESULT

FURTHER_ARGUMENTS = {"clip": (0, 1), "insert": (0, 1), "reshape": ((4,),)}
TAKE_NO_MORE = {"argwhere", "transpose"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("qualified_name", sorted(UFUNCS | WRAP_THEIR_RESULT))
def test_a_tensor_comes_back(qualified_name):
    name, tensor = qualified_name.removeprefix("numpy."), torch.ones(2, 2, dtype=torch.long)
    function = getattr(np, name)
    if qualified_name in UFUNCS:
        others = [tensor] * (function.nin - 1)
    else:
        others = () if name in TAKE_NO_MORE else FURTHER_ARGUMENTS.get(name, (1,))
    assert isinstance(function(tensor, *others), torch.Tensor)
