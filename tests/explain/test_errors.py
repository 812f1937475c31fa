"""Messages as PyTorch words them, across versions and back ends."""

import pytest

from placefix.explain.errors import DeviceError, Family, OnHost, recognise

SAME = "Expected all tensors to be on the same device, but"
TWO = f"{SAME} found at least two devices,"
WEIGHTS, INPUT = OnHost.WEIGHTS, OnHost.INPUT


def mixed(backend="CUDA", on_host=None):
    return DeviceError(Family.MIXED, backend, on_host)


MESSAGES = {
    f"{TWO} cuda:0 and cpu!": mixed(),
    f"{TWO}\nmps:0 and cpu!": mixed("MPS"),
    f"{TWO} cuda:0 and cpu! (when checking argument for argument mat1 in": mixed(on_host=INPUT),
    f"{TWO} cpu and cuda:0! (when checking argument for argument index in": mixed(on_host=WEIGHTS),
    f"{SAME} got mat1 is on cuda:0, different from other tensors on cpu": mixed(on_host=WEIGHTS),
    f"{TWO} cuda:0 and cuda:1!": DeviceError(Family.TWO_DEVICES, "CUDA"),
    "Input type (torch.cuda.FloatTensor) and weight type (torch.FloatTensor) should be the same": (
        mixed(on_host=WEIGHTS)
    ),
    "Input type (torch.FloatTensor) and weight type (MPSFloatType) should be the same": (
        mixed("MPS", INPUT)
    ),
    "Expected object of type torch.LongTensor but found type torch.cuda.LongTensor for": mixed(),
    "Expected object of backend CUDA but got backend CPU for argument #2 'other'": mixed(),
    "Input and hidden tensors are not at the same device, found input tensor at cuda:0": mixed(),
    "Tensor for argument #2 'mat1' is on CPU, but expected it to be on GPU": mixed(),
    "Tensor for argument weight is on cpu but expected on mps": mixed("MPS"),
    "Placeholder storage has not been allocated on MPS device!": mixed("MPS"),
    "slow_conv2d_forward_mps: input(device='cpu') and weight(device=mps:0')  must": mixed("MPS"),
    "Expected XLA tensor. Got: torch.FloatTensor": mixed("XLA"),
    "Input tensor is not an XLA tensor: torch.LongTensor": mixed("XLA"),
    "can't convert mps:0 device type tensor to numpy.": DeviceError(Family.NUMPY, "MPS"),
    "can't convert CUDA tensor to numpy.": DeviceError(Family.NUMPY, "CUDA"),
    "'lengths' argument should be a 1D CPU int64 tensor": DeviceError(Family.LENGTHS, "CUDA"),
    "indices should be either on cpu or on the same device": DeviceError(Family.INDEXED, "CUDA"),
    "Expected a 'cuda' device type for generator but found 'cpu'": (
        DeviceError(Family.GENERATOR, "CUDA")
    ),
    "Torch not compiled with CUDA enabled": DeviceError(Family.NO_CUDA, "CUDA"),
    "Expected tensor to have cpu Backend, but got tensor with cuda Backend": mixed(),
    "stft input and window must be on the same device but got self on mps:0": mixed("MPS"),
    "module must have its parameters on device cuda:0 but found one on device: cpu": mixed(),
    "Expected a 'mps:0' generator device but found 'cpu'": DeviceError(Family.GENERATOR, "MPS"),
    "the MPS framework doesn't support float64": DeviceError(Family.NO_FLOAT64, "MPS"),
    "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor": (
        DeviceError(Family.LENGTHS, "CUDA")
    ),
    "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cpu Float tensor": None,
    "'lengths' argument should be a 1D CPU int64 tensor, but got 0D cpu Long tensor": None,
    "Attempting to deserialize object on CUDA device 3 but torch.cuda.device_count() is 2.": (
        DeviceError(Family.SAVED_ELSEWHERE, "CUDA")
    ),
    "No backend type associated with device type cpu": DeviceError(Family.COLLECTIVE, "CUDA"),
    "Tensors must be CUDA and dense": DeviceError(Family.COLLECTIVE, "CUDA"),
    f"{TWO} cuda:0 and meta!": None,
    "Expected one of cpu, cuda, xpu, mps device type at start of device string: gpu": None,
    "Input type (torch.cuda.HalfTensor) and weight type (torch.cuda.FloatTensor) should be": None,
    "Input type (double) and bias type (float) should be the same": None,
    "CUDA out of memory. Tried to allocate 2.00 GiB": None,
    "mat1 and mat2 shapes cannot be multiplied (4x3 and 2x2)": None,
}


@pytest.mark.parametrize("message", MESSAGES)
def test_recognise(message):
    assert recognise(message) == MESSAGES[message]
