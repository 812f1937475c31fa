"""What the tables say about making tensors. The meta device stands for any other than the host."""

from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from placefix.torchapi import creation

ARGUMENTS = {
    "torch.full": ((2, 3), 1.0),
    "torch.empty_strided": ((2, 3), (3, 1)),
    **dict.fromkeys(("torch.normal", "torch.randint"), (0, 5, (2, 3))),
    "torch.range": (0, 2),
    "torch.normal": (0.0, 1.0, (2, 3)),
    **dict.fromkeys(("torch.linspace", "torch.logspace"), (0, 1, 3)),
    **dict.fromkeys(("torch.tril_indices", "torch.triu_indices"), (2, 2)),
    **dict.fromkeys(creation.SIZED_FACTORIES, (2, 3)),
    **dict.fromkeys(creation.DATA_FACTORIES, ([[1, 2]],)),
}


@pytest.mark.filterwarnings("ignore:torch.range is deprecated")
@pytest.mark.parametrize("name", sorted(creation.FACTORIES))
def test_a_factory_builds_on_the_host_unless_given_a_device(name):
    arguments = ARGUMENTS.get(name, (3,))
    plain = resolve_name(name)(*arguments)
    assert plain.is_cpu
    assert resolve_name(name)(*arguments, device="meta").is_meta
    assert plain.dim() == creation.FIXED_RANK.get(name, 2)
    if name in creation.SIZE_ARGUMENT:
        assert plain.shape == arguments[creation.SIZE_ARGUMENT[name]]


@pytest.mark.parametrize("name", sorted(creation.LEGACY_CONSTRUCTORS))
def test_a_legacy_constructor_rejects_a_device(name):
    kind = name.removeprefix("torch.").removesuffix("Tensor").lower() or "float"
    dtype = getattr(torch, {"byte": "uint8", "char": "int8"}.get(kind, kind))
    made = resolve_name(name)([1])
    assert (made.is_cpu, made.dtype) == (True, dtype)
    with pytest.raises(RuntimeError, match="legacy constructor expects device type"):
        resolve_name(name)([1], device="meta")


@pytest.mark.parametrize(("name", "dtype"), sorted(creation.DTYPES_OF_LEGACY.items()))
def test_the_dtype_of_a_legacy_constructor(name, dtype):
    assert resolve_name(name)([1]).dtype == resolve_name(dtype)


@pytest.mark.parametrize("name", sorted(creation.LEGACY_CUDA_CONSTRUCTORS))
def test_a_cuda_constructor_has_a_host_twin(name):
    assert resolve_name(name).is_cuda
    assert resolve_name(name).dtype == resolve_name(name.replace(".cuda", "")).dtype


@pytest.mark.parametrize("name", sorted(creation.FROM_HOST_MEMORY))
def test_host_memory_stays_on_the_host(name):
    options = {"dtype": torch.float64} if name == "torch.frombuffer" else {}
    with torch.device("meta"):
        assert resolve_name(name)(np.ones(2), **options).is_cpu
    with pytest.raises(TypeError):
        resolve_name(name)(np.ones(2), device="meta", **options)
