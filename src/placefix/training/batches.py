"""Whether a loop's batches may be fetched ahead, and arrive on the device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.objects import Instance, Loader
from placefix.interpreter.places import device_roots
from placefix.interpreter.values import Constant, Mapping, Plain, Tensor, Unknown, Value
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import argument, as_choice, constant, keyword, method_of, same_code
from placefix.semantic.scopes import loads
from placefix.torchapi.operations import operation
from placefix.training.anchors import is_ready
from placefix.training.devices import is_device, moved_to
from placefix.training.loops import (
    StepLoop,
    header,
    layers,
    loaders_of,
    step_loops,
)
from placefix.training.program import Program
from placefix.training.sources import alternatives
from placefix.training.syncs import explicit_syncs
from placefix.training.tensors import is_forward
from placefix.training.trainers import is_prepared_by_accelerate, preparation_of
from placefix.training.uses import must_read_before_training
from placefix.training.variables import aliases, receiving

_SHAPE_ONLY = {"shape", "ndim", "dtype", "keys"}
_PASS_ON = {"clone", "items", "values", "get"}


@dataclass(frozen=True)
class Prefetch:
    """A step loop whose batches may arrive on the device."""

    loop: StepLoop
    loader: ast.expr
    device: ast.expr | None  # the loop's own name for it, if that is valid beside the loader


def prefetches(program: Program) -> Iterator[Prefetch]:
    for loop in step_loops(program):
        clause = header(loop.node)
        if loop.is_wrapped or clause is None or explicit_syncs(program, loop):
            continue
        if must_read_before_training(program, loop):
            continue
        *outer, loader = layers(program, clause.iter)
        if may_run_code(program, loader):
            continue
        uses = _BatchUses(program, loop)
        if uses.only_move(clause) and not any(
            _is_iterated_elsewhere(program, part) for part in outer
        ):
            own = (d for d in uses.devices if program.scope_of(d) is program.scope_of(loader))
            ready = (d for d in own if is_ready(program, d, program.statement_of(loader)))
            yield Prefetch(loop, loader, next(ready, None))


def is_loader(program: Program, node: ast.expr) -> bool:
    return Loader in map(type, program.values(node))


def is_prepared_loader(program: Program, node: ast.expr) -> bool:
    """Whether it is what Accelerate returned for a loader, and not for a model beside it."""
    call = preparation_of(program, node)
    if not call or not is_prepared_by_accelerate(program, node):
        return False
    target = assigned_to(program, call)
    targets = target.elts if isinstance(target, ast.Tuple) else [target]
    return any(
        result and is_loader(program, given) and same_code(result, alias)
        for result, given in zip(targets, call.args, strict=False)
        for alias in aliases(program, node)
    )


def may_run_code(program: Program, loader: ast.expr) -> bool:
    """Whether fetching a batch could raise, or draw random numbers in turn with the loop.

    XLA's loader fetches in a thread, which runs ahead of the loop and whose errors are lost.
    """
    values = program.values(loader)
    return not values or not all(_only_indexes_tensors(program, value) for value in values)


def _only_indexes_tensors(program: Program, loader: Value) -> bool:
    if type(loader) is not Loader or (call := loader.call_site.node) not in program:
        return False
    dataset = loader.dataset
    is_table = isinstance(dataset, Instance) and dataset.kind.endswith(".TensorDataset")
    samplers = (k.value for k in call.keywords if k.arg in ("sampler", "batch_sampler"))
    is_own = any(
        not (program.called(one).startswith("torch.") or isinstance(one, ast.Constant))
        for sampler in samplers
        for one in alternatives(program, sampler)
    )
    is_plain = all(k.arg not in (None, "collate_fn", "generator") for k in call.keywords)
    return (is_table or type(dataset) is Tensor) and is_plain and not is_own


def _is_iterated_elsewhere(program: Program, part: ast.expr) -> bool:
    """Whether a variable such as `bar` has other uses than this loop and its own methods."""
    return isinstance(part, ast.Name) and any(
        reaching(program, use) == reaching(program, part)
        for use in loads(program, part)
        if use is not part and not isinstance(program.parent[use], ast.Attribute)
    )


class _BatchUses:
    """Follows a batch through a loop, to see whether anything needs it on the host."""

    def __init__(self, program: Program, loop: StepLoop) -> None:
        self.program, self.loop = program, loop
        self.devices: list[ast.expr] = []  # that parts of the batch are always moved to
        self._seen: set[ast.AST] = set()

    def only_move(self, clause: ast.For | ast.comprehension) -> bool:
        program, target = self.program, clause.target
        for part in layers(program, clause.iter):
            if program.called(part) == "builtins.enumerate":
                if not isinstance(target, ast.Tuple) or len(target.elts) != 2:
                    return False
                target = target.elts[1]
        return self._bound(target) and bool(self.devices)

    def _bound(self, target: ast.expr | ast.arg) -> bool:
        if isinstance(target, ast.Tuple | ast.List):
            return all(map(self._bound, target.elts))
        if not isinstance(target, ast.Name | ast.arg):
            return False
        if target in self._seen:
            return True
        self._seen.add(target)
        values = self.program.values(target)
        if values and all(isinstance(value, Plain | Constant) for value in values):
            return True
        return all(
            self._used(use) for use in loads(self.program, target) if self._sees(use, target)
        )

    def _sees(self, use: ast.Name, target: ast.Name | ast.arg) -> bool:
        bindings = reaching(self.program, use)
        if isinstance(target, ast.arg):
            scope = self.program.scope_of(target)
            return all(self.program.is_conditional(store, scope) for store in bindings)
        return target in bindings

    def _used(self, node: ast.expr) -> bool:
        program = self.program
        values = program.values(node)
        if values and all(type(v) is Tensor and device_roots(v.place) for v in values):
            return True
        match parent := program.parent[node]:
            case ast.Attribute(_, name) if name in _SHAPE_ONLY or operation(name).reads_metadata:
                return True
            case ast.Attribute(_, name):
                call = program.parent[parent]
                device = moved_to(call)
                if device and is_device(program, device):
                    self.devices += [] if self._is_guarded(call) else [device]
                    return True
                is_cast = device is not None and program.name_of(device).startswith("torch.")
                return (
                    isinstance(call, ast.Call)
                    and (name in _PASS_ON or operation(name).keeps_elements or is_cast)
                    and self._used(call)
                )
            case ast.Subscript(whole, index) if whole is node:
                is_fixed = not any(program.within(index, ast.Name))
                is_key = is_fixed or Mapping in map(type, program.values(node))
                return is_key and (isinstance(parent.ctx, ast.Store) or self._used(parent))
            case ast.IfExp() if (choice := as_choice(parent)) and choice[2] is node:
                return self._asks_for_a_tensor(choice[0])
            case ast.comprehension(ast.Tuple([_, value])) | ast.For(ast.Tuple([_, value])) if (
                method_of(node) == "items"
            ):
                return self._bound(value)
            case ast.comprehension(target) | ast.For(target):
                return self._bound(target)
            case ast.Call() if program.called(parent) == "builtins.len" or self._asks_for_a_tensor(
                parent
            ):
                return True
            case ast.Call() if is_forward(program, parent) and not program.callees(parent):
                return True  # it would have failed on the host
            case ast.Starred() if functions := program.callees(program.parent[parent]):
                every = (arg for function in functions for arg in function.args.args)
                return all(self._bound(arg) for arg in every if self._is_a_tensor(arg))
        if holder := assigned_to(program, node):
            return self._bound(holder)
        parameters = receiving(program, node)
        return bool(parameters) and all(map(self._bound, parameters))

    def _is_a_tensor(self, parameter: ast.arg) -> bool:
        return not {Tensor, Unknown}.isdisjoint(map(type, self.program.values(parameter)))

    def _asks_for_a_tensor(self, test: ast.expr) -> bool:
        match test:
            case ast.Call(_, [_, kind]) if self.program.called(test) == "builtins.isinstance":
                return self.program.name_of(kind) == "torch.Tensor"
        return self.program.called(test) == "torch.is_tensor"

    def _is_guarded(self, move: ast.AST) -> bool:
        """Whether the move is under a condition, such as the user's switch for the CPU."""
        choice = as_choice(self.program.parent[move])
        if choice and self._asks_for_a_tensor(choice[0]):
            move = self.program.parent[move]
        scope = self.program.scope_of(move)
        is_local = self.program.is_within(move, self.loop.node)
        return self.program.is_conditional(move, self.loop.node if is_local else scope)


def has_own_collate(loader: Loader) -> bool:
    return keyword(loader.call_site.node, "collate_fn") is not None


def has_uniform_batches(program: Program, loop: StepLoop) -> bool:
    """Whether its batches can differ only in their first dimension."""
    loaders = loaders_of(program, loop.node)
    sizes = (argument(loader.call_site.node, 1, "batch_size") for loader in loaders)
    if not loaders or any(map(has_own_collate, loaders)):
        return False
    return all(size is not None and constant(size) != 1 for size in sizes)
