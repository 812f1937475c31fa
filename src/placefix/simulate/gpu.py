"""The state of the simulated GPU, and the ways for a tensor to get on and off it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from .marks import Mark, Origin, mark_of, merged, on_device, set_mark, shares_memory
from .protocol import Clash, Source
from .stack import Stack

CPU = torch.device("cpu")
MAX_HOST_ANSWERS = 64


class Unsupported(RuntimeError):
    """The program needs something that only a real GPU has."""


@dataclass(frozen=True)
class Violation:
    """A broken rule: the error that CUDA raises, and the values that are on the wrong side."""

    clash: Clash
    operation: str
    strays: Sequence[Any]
    error: Exception


def raise_error(violation: Violation) -> NoReturn:
    raise violation.error


def _copy_of(tensor: torch.Tensor) -> torch.Tensor:
    if not torch.nn.parameter.is_lazy(tensor):
        return tensor.clone()
    if isinstance(tensor, torch.nn.Parameter):
        return torch.empty(0, dtype=tensor.dtype)
    return torch.nn.parameter.UninitializedBuffer(dtype=tensor.dtype)  # type: ignore[call-arg]


@dataclass
class Gpu:
    device: torch.device
    stack: Stack
    on_violation: Callable[[Violation], None] = raise_error
    on_call: Callable[[Any], None] | None = None
    on_host_birth: Callable[[Source], None] | None = None
    operations: int = 0  # how many ran on the device
    forked: bool = False
    paused: bool = False
    default_tensor_type_on_device: bool = False
    # Autograd makes gradients out of sight. While it runs, they are taken to be with the loss.
    unmarked_on_device: bool = False
    # The latest answers to `host_tensor.device`, by identity, each with that tensor's mark.
    host_answers: dict[int, tuple[torch.device, Mark]] = field(default_factory=dict)

    def violate(
        self,
        clash: Clash,
        operation: str,
        strays: Sequence[Any],
        message: str,
        kind: type[Exception] = RuntimeError,
    ) -> None:
        self.on_violation(Violation(clash, operation, strays, kind(message)))

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Let torch see every tensor on the CPU, where it really is."""
        was_paused, self.paused = self.paused, True
        try:
            yield
        finally:
            self.paused = was_paused

    def holds(self, tensor: torch.Tensor) -> bool:
        mark = mark_of(tensor)
        return self.unmarked_on_device if mark is None else mark.on_device

    def is_named_by(self, device: Any) -> bool:
        """Whether a `device` argument means this GPU."""
        index = device
        if not isinstance(device, int):
            named = torch.device(device)
            if named.type == "cuda" != self.device.type:
                raise AssertionError("Torch not compiled with CUDA enabled")
            if named.type != self.device.type:
                return False
            index = named.index
        if index is not None and index > 0:
            raise Unsupported(
                f"the program asks for {self.device.type}:{index}, but only one GPU is simulated"
            )
        return True

    def new_mark(self, device: bool, source: Source = Source.CREATED) -> Mark:
        """A mark whose origin is the running line."""
        # Device tensors are the many, and the calls that led to one are of no use to a fix.
        trail = self.stack.trail(depth=1) if device else self.stack.trail()
        if self.on_host_birth and not device:
            self.on_host_birth(source)
        return Mark(device, (Origin(source, trail),))

    def place(self, tensor: torch.Tensor, device: bool, source: Source) -> torch.Tensor:
        """Put a tensor that shares no memory on one side."""
        set_mark(tensor, self.new_mark(device, source))
        if device:
            self.count_operation("a transfer to the GPU", [tensor])
        return tensor

    def transfer(self, result: torch.Tensor, given: torch.Tensor, device: bool) -> torch.Tensor:
        """Put `result`, which is `given` or a conversion of it, on one side."""
        mark = mark_of(given)
        if on_device(given) == device and mark is not None:
            if not shares_memory(result, given):
                set_mark(result, mark._replace(pinned=False))
            return result
        if self.holds(given) == device:
            return result
        if device and self.stack.is_result_discarded():
            self.note(given, Source.DISCARDED)
        if shares_memory(result, given):
            result = _copy_of(result)
        return self.place(result, device, Source.MOVED)

    def note(self, tensor: torch.Tensor, source: Source) -> None:
        """Add the running line to the reasons why a tensor is on the host."""
        mark = mark_of(tensor)
        if mark and not mark.on_device:
            noted = Mark(False, (Origin(source, self.stack.trail()),))
            set_mark(tensor, merged([mark, noted])._replace(pinned=mark.pinned))

    def remember_answer(self, answer: torch.device, tensor: torch.Tensor) -> None:
        if mark := mark_of(tensor):
            self.host_answers[id(answer)] = answer, mark
            if len(self.host_answers) > MAX_HOST_ANSWERS:
                self.host_answers.pop(next(iter(self.host_answers)), None)

    def follow(self, result: torch.Tensor, target: Any) -> None:
        """A tensor that was put wherever a host tensor is, is on the host for that one's reason."""
        if isinstance(target, torch.Tensor):
            leader = mark_of(target)
        else:
            _, leader = self.host_answers.get(id(target), (None, None))
        if leader and not leader.on_device and (own := mark_of(result)):
            set_mark(result, merged([leader, own]))

    def count_operation(self, name: str, tensors: Sequence[torch.Tensor]) -> None:
        self.operations += 1
        if self.forked:
            message = (
                "Cannot re-initialize CUDA in forked subprocess. To use CUDA with "
                "multiprocessing, you must use the 'spawn' start method"
            )
            self.violate(Clash.WORKER, name, list(filter(on_device, tensors))[:1], message)
