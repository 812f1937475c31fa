"""Names the weights of a program's models, so that two runs can be compared by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dynamo import OptimizedModule
from torch.nn import DataParallel, Module
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from ..events import Weight
from ..modules import Modules
from ..patching import around
from ..protocol import Position
from .device import Device, unobserved
from .samples import HALF_TYPES, is_plain

# A port adds or removes these, and the weights keep their names.
WRAPPERS = (DataParallel, DistributedDataParallel, OptimizedModule)


class Move(NamedTuple):
    """A module's first move, and which tensor each of its own parameters was until then."""

    position: Position | None
    identities: dict[str, object]


class Census:
    def __init__(self, device: Device, modules: Modules) -> None:
        self.device, self.modules = device, modules
        self.models: dict[Module, str] = {}  # kept alive, for their final weights
        self.classes: Counter[str] = Counter()
        self.loose: dict[Tensor, tuple[str, Position | None]] = {}
        self.optimizers: dict[Optimizer, Position | None] = {}
        self.known: dict[str, Weight] = {}
        self.moves: Any = WeakIdKeyDictionary()
        self.used: Any = WeakIdKeyDictionary()
        self.is_moving = False
        around(Module, "_apply")(self._note_move)
        register_module_forward_pre_hook(self._note_call)

    def _note_call(self, module: Module, inputs: Any) -> None:
        if not torch.compiler.is_compiling():
            self.used[module] = True

    def _note_move(self, original: Any, module: Module, *args: Any, **kwargs: Any) -> Any:
        if self.is_moving:
            return original(module, *args, **kwargs)
        position, tokens = self.modules.stack.user_line(), dict[int, object]()
        for part in module.modules():
            own = part._parameters.items()
            identities = {name: tokens.setdefault(id(one), object()) for name, one in own}
            self.moves.setdefault(part, Move(position, identities))
        self.is_moving = True
        try:
            return original(module, *args, **kwargs)
        finally:
            self.is_moving = False

    def enrol(self) -> None:
        """Name the models that exist at the first step, and later those that are trained."""
        is_first, held = not self.models, self._held()
        live = [one for one in self.modules.built.keys() if not isinstance(one, WRAPPERS)]  # noqa: SIM118
        inner = {id(part) for one in live for _, part in _children(one)}
        for module in live:
            if id(module) in inner or module in self.models:
                continue
            parameters = list(module.parameters())
            if parameters and (is_first or any(p in held or _has_gradient(p) for p in parameters)):
                name = type(module).__name__
                self.classes[name] += 1
                number = self.classes[name]
                self.models[module] = name if number == 1 else f"{name}#{number}"

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        for model, name in self.models.items():
            yield from _descendants(name, model, frozenset())

    def take(self) -> tuple[dict[str, Tensor], list[Weight]]:
        """Every weight by name, and the descriptions that are new since the last time."""
        with unobserved():
            self.enrol()
            tensors, news = {}, []
            for tensor, weight in self._weights():
                before = self.known.get(weight.name)
                if before and before.has_gradient and not weight.has_gradient:
                    weight = replace(weight, has_gradient=True)
                if weight != before:
                    self.known[weight.name] = weight
                    news.append(weight)
                tensors[weight.name] = tensor
        return tensors, news

    def _held(self) -> dict[Tensor, Position | None]:
        return {
            tensor: position
            for optimizer, position in self.optimizers.items()
            for tensor in parameters_of(optimizer)
        }

    def _weights(self) -> Iterator[tuple[Tensor, Weight]]:
        held, first_names = self._held(), dict[object, str]()

        def earlier_name(identity: object, name: str) -> str:
            first = first_names.setdefault(identity, name)
            return "" if first == name else first

        for prefix, module in self.named_modules():
            trail, move = self.modules.built.get(module), self.moves.get(module, Move(None, {}))
            for own, tensor in chain(module._parameters.items(), module._buffers.items()):
                if tensor is None or not is_plain(tensor):
                    continue
                name, is_parameter = f"{prefix}.{own}", own in module._parameters
                weight = Weight(
                    name,
                    list(tensor.shape),
                    trail and trail.innermost(),
                    move.position,
                    self.device.holds(tensor),
                    tensor.dtype in HALF_TYPES,
                    is_parameter,
                    is_held=tensor in held,
                    has_gradient=_has_gradient(tensor),
                    was_used=tensor.requires_grad and module in self.used,
                    shared_with=earlier_name(tensor, name) if is_parameter else "",
                    was_shared_with=earlier_name(move.identities.get(own, name), name),
                )
                yield tensor, weight
        for tensor, position in held.items():
            if tensor not in first_names and is_plain(tensor):
                entry = f"optimized tensor {len(self.loose) + 1}", position
                name, built = self.loose.setdefault(tensor, entry)
                weight = Weight(
                    name,
                    list(tensor.shape),
                    built,
                    None,
                    self.device.holds(tensor),
                    tensor.dtype in HALF_TYPES,
                )
                gradient = _has_gradient(tensor)
                yield tensor, replace(weight, in_module=False, is_held=True, has_gradient=gradient)


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


def _has_gradient(tensor: Tensor) -> bool:
    return tensor.is_leaf and tensor.grad is not None


def _children(module: Module) -> Iterator[tuple[str, Module]]:
    for name, child in module._modules.items():
        while isinstance(child, WRAPPERS):
            child = next(child.children())
        if child is not None:
            yield name, child


def _descendants(
    name: str, module: Module, ancestors: frozenset[int]
) -> Iterator[tuple[str, Module]]:
    yield name, module
    ancestors |= {id(module)}
    for own, child in _children(module):
        if id(child) not in ancestors:
            yield from _descendants(f"{name}.{own}", child, ancestors)
