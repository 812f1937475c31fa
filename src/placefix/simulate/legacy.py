"""Constructors that bypass `__torch_function__`: typed tensors, `from_numpy` and generators."""

from __future__ import annotations

from typing import Any

import torch

from .gpu import CPU, Gpu
from .marks import Marked, mark_new, on_device
from .patching import around, replace
from .protocol import Clash, Source

KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class TensorType(type):
    """Stands in for `torch.FloatTensor`, `torch.cuda.LongTensor` and the rest."""

    gpu: Gpu
    host_type: Any
    is_cuda: bool

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
        device = cls.is_cuda and cls.gpu.is_named_by("cuda")
        if device:
            kwargs.pop("device", None)
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            _check_wrapped(cls, args[0])
        with torch._C.DisableTorchFunction():
            tensor: torch.Tensor = cls.host_type(*args, **kwargs)
            if device and not on_device(tensor):
                return cls.gpu.place(tensor.clone(), True, Source.CREATED)
        mark_new(tensor, cls.gpu.new_mark(False))
        return tensor

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.host_type) and on_device(value) == cls.is_cuda

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.host_type, name)


def _check_wrapped(kind: TensorType, tensor: torch.Tensor) -> None:
    if kind.gpu.holds(tensor) != kind.is_cuda:
        wanted, found = ("cuda", "cpu") if kind.is_cuda else ("cpu", kind.gpu.device)
        message = f"expected TensorOptions(device={wanted}) (got TensorOptions(device={found}))"
        clash = Clash.MIXED if kind.is_cuda else Clash.HOST_ONLY
        kind.gpu.violate(clash, f"{kind.__module__}.{kind.__name__}", [tensor], message, TypeError)


def parse_type(kind: Any) -> tuple[str, str]:
    """Split a tensor type, or its name, into the name of its host twin and its device type."""
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    return name.replace(".cuda", ""), "cuda" if ".cuda." in name else "cpu"


def install(gpu: Gpu) -> None:
    _install_tensor_types(gpu)
    _install_generator(gpu)

    def on_the_host(original: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = original(*args, **kwargs)
        mark_new(tensor, gpu.new_mark(False))
        return tensor

    around(torch, "from_numpy")(on_the_host)
    around(torch, "frombuffer")(on_the_host)


def _install_tensor_types(gpu: Gpu) -> None:
    for name in (f"{kind}Tensor" for kind in KINDS):
        shared = {"gpu": gpu, "host_type": getattr(torch, name)}
        for module in (torch, torch.cuda):
            fields = {**shared, "is_cuda": module is torch.cuda, "__module__": module.__name__}
            setattr(module, name, TensorType(name, (), fields))

    def construct(cls: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = torch._C.TensorBase.__new__(cls, *args, **kwargs)
        mark_new(tensor, gpu.new_mark(gpu.default_tensor_type_on_device))
        return tensor

    replace(torch.Tensor, __new__=staticmethod(construct))

    def set_default(kind: Any) -> None:
        host_name, device_type = parse_type(kind)
        gpu.default_tensor_type_on_device = gpu.is_named_by(device_type)
        torch.set_default_dtype(getattr(torch, host_name.rpartition(".")[2]).dtype)

    replace(torch, set_default_tensor_type=set_default)


def _install_generator(gpu: Gpu) -> None:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    class Generator(torch.Generator, Marked, metaclass=AnyGenerator):
        def __new__(cls, device: Any = CPU) -> Generator:
            with torch._C.DisableTorchFunction():
                wanted = device is not None and gpu.is_named_by(device)
                generator = super().__new__(cls, CPU)  # type: ignore[call-arg]
            generator.mark = gpu.new_mark(wanted, Source.GENERATOR)
            return generator

        @property
        def device(self) -> torch.device:  # type: ignore[override]
            return gpu.device if on_device(self) else CPU

        def __reduce__(self) -> Any:
            return Generator, (self.device,), super().__reduce__()[2]

    Generator.__module__, Generator.__qualname__ = "torch", "Generator"
    replace(torch, Generator=Generator)
    replace(getattr(torch, gpu.device.type), default_generators=(Generator(gpu.device),))
