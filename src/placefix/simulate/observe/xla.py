"""Attributes XLA's compiles, executions, reads and fallbacks to the user's lines."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from ..compiling import CERTAIN_COMPILES, RECOMPILED_STEPS, UNSYNCED_STEPS, keeps_compiling
from ..events import Barrier, Cause, LostClosure
from ..log import Log
from ..marks import tensors_in
from ..patching import around, when_imported
from ..stack import Site, Stack
from .variation import Operation, variation

# They copy to the host if they are asked to. `.item()` and its kin show as a fallback instead.
COPIES = frozenset({"cpu", "to", "type", "type_as", "copy_", "as_tensor", "tensor", "__setitem__"})
CONVERSIONS = frozenset({"tolist", "numpy", "__repr__", "__format__", "__reduce_ex__"})
SCALAR_READ = "aten::_local_scalar_dense"
RUNTIME_CALLS = {
    "_xla_step_marker": (Cause.SYNC, "sync"),
    "_xla_sync_multi": (Cause.SYNC, "sync"),
    "_xla_get_cpu_tensors": (Cause.READ, "cpu"),
}
TRACED_AFTER_COMPILES, OF_LAST_GRAPHS = 3, 8  # at one line; or else no operation is described
LONGEST_TRACE = 20_000


def is_xla(tensor: Any) -> bool:
    return bool(tensor.is_xla)


class Counters(NamedTuple):
    compiles: int
    cache_hits: int
    fallbacks: int


class XlaDevice:
    """The program imports torch_xla itself, after whatever it sets up for it."""

    is_lazy = True

    def __init__(self, stack: Stack, log: Log, give_up: Callable[[], None]) -> None:
        self.stack, self.log, self.give_up = stack, log, give_up
        self.operations, self.step, self.is_counting = 0, 1, True
        self.runtime: Any = None
        self.unpatched: dict[str, Any] = {}
        self.fallbacks: dict[str, int] = {}
        self.compiled: defaultdict[tuple[Site, ...], list[bool]] = defaultdict(list)
        self.last_compile = self.steps_compiling = 0
        # For each line that is compiling: the operations since it last ran a graph.
        self.traces: dict[tuple[Site, ...], deque[Operation]] = {}
        self.graphs: dict[tuple[Site, ...], list[Operation]] = {}
        self.closures: dict[object, LostClosure] = {}  # those that wait for a sync
        when_imported("torch_xla", self._attach)

    def _attach(self, torch_xla: Any) -> None:
        self.runtime = torch_xla._XLAC
        for name, (cause, operation) in RUNTIME_CALLS.items():
            self.unpatched[name] = getattr(self.runtime, name)
            around(self.runtime, name)(partial(self._call_runtime, cause, operation))

        around(torch_xla.core.xla_model, "add_step_closure")(self._add_closure)

        def watching(original: Any, *args: Any, **kwargs: Any) -> Any:
            with _Watch(self):
                return original(*args, **kwargs)

        @around(torch, "compile")
        def trace_lazily(original: Any, *args: Any, **options: Any) -> Any:
            if options.get("backend") == "openxla":  # its graphs would run out of sight
                torch.compiler.set_stance("force_eager")
            return original(*args, **options)

        around(threading.Thread, "_bootstrap_inner")(watching)
        _Watch(self).__enter__()  # type: ignore[no-untyped-call]

    def _add_closure(
        self, original: Any, closure: Any, args: Any = (), run_async: bool = False
    ) -> None:
        def tracked(*values: Any) -> Any:
            del self.closures[tracked]
            return closure(*values)

        if not run_async:
            self.closures[tracked] = LostClosure(self.stack.user_line())
        original(closure if run_async else tracked, args, run_async)

    def holds(self, tensor: torch.Tensor) -> bool:
        return is_xla(tensor)

    def is_ready(self, tensor: torch.Tensor) -> bool:
        return not (is_xla(tensor) and self.runtime._check_tensor_need_materialization([tensor])[0])

    def read(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        remote = [tensor for tensor in tensors if is_xla(tensor)]
        values = iter(self.unpatched["_xla_get_cpu_tensors"](remote) if remote else ())
        return [next(values) if is_xla(tensor) else tensor for tensor in tensors]

    def enter_step(self, number: int, unsynced: int) -> None:
        self.step = number
        is_recompiling = unsynced >= RECOMPILED_STEPS and self.steps_compiling >= RECOMPILED_STEPS
        if is_recompiling or unsynced >= UNSYNCED_STEPS:
            self.give_up()

    def finish(self) -> None:
        self.is_counting = False
        for lost in dict.fromkeys(self.closures.values()):
            self.log.add(lost)
        if self.operations:
            self.unpatched["_xla_step_marker"](self.runtime._xla_get_default_device(), [])

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, arguments = function.__name__, (*args, *kwargs.values())
        if name in ("__get__", "__set__") or not self.is_counting:
            return function(*args, **kwargs)
        if not any(is_xla(tensor) for tensor in tensors_in(arguments)):
            result = function(*args, **kwargs)
            if isinstance(result, torch.Tensor) and is_xla(result):
                self._see(name, arguments)
            return result
        self._see(name, arguments)
        before = self._counters()
        result = function(*args, **kwargs)
        after = self._counters()
        target = args[0] if name == "__setitem__" else result
        is_copied = name in COPIES and isinstance(target, torch.Tensor) and not is_xla(target)
        fallbacks = self._new_fallbacks() if after.fallbacks > before.fallbacks else []
        if others := [one for one in fallbacks if one != SCALAR_READ]:
            self._record(Cause.FALLBACK, ", ".join(others), before, after)
        elif after != before or is_copied or name in CONVERSIONS:
            self._record(Cause.READ, name, before, after)
        return result

    def _see(self, name: str, arguments: tuple[Any, ...]) -> None:
        self.operations += 1
        # A loader's thread works ahead of the graph that is being traced.
        if self.traces and not threading.current_thread().daemon:
            site = next(iter(self.stack.trail(depth=1).user), None)
            operation = Operation.of(site, name, arguments)
            for trace in list(self.traces.values()):
                trace.append(operation)

    def _call_runtime(
        self, cause: Cause, operation: str, original: Any, *args: Any, **kwargs: Any
    ) -> Any:
        before = self._counters()
        result = original(*args, **kwargs)
        after = self._counters()
        if self.is_counting and (after != before or cause is Cause.READ):
            self._record(cause, operation, before, after)
        return result

    def _counters(self) -> Counters:
        names = ("UncachedCompile", "CachedCompile", "xla::_to_cpu")
        return Counters(*(self.runtime._xla_counter_value(name) or 0 for name in names))

    def _new_fallbacks(self) -> list[str]:
        before, names = self.fallbacks, self.runtime._get_executed_fallback_ops()
        self.fallbacks = {name: self.runtime._xla_counter_value(name) for name in names}
        return [name for name in names if self.fallbacks[name] != before.get(name)]

    def _record(self, cause: Cause, operation: str, before: Counters, after: Counters) -> None:
        trail = self.stack.trail()
        compiles = after.compiles - before.compiles
        executions = compiles + after.cache_hits - before.cache_hits
        history, change = self.compiled[trail.user], None
        if executions:
            history.append(compiles > 0)
        if compiles:
            if self.step != self.last_compile:
                is_next = self.step == self.last_compile + 1
                self.steps_compiling = self.steps_compiling + 1 if is_next else 1
                self.last_compile = self.step
            if trace := self.traces.get(trail.user):
                if earlier := self.graphs.get(trail.user):
                    change = variation(earlier, list(trace))
                self.graphs[trail.user] = list(trace)
        if executions:
            self.traces.pop(trail.user, None)
            if sum(history[-OF_LAST_GRAPHS:]) >= TRACED_AFTER_COMPILES:
                self.traces[trail.user] = deque(maxlen=LONGEST_TRACE)
        calls = trail.calls()
        self.log.add(Barrier(self.step, cause, operation, calls, compiles, executions, change))
        if compiles and sum(history) >= CERTAIN_COMPILES and keeps_compiling(history):
            self.give_up()


class _Watch(TorchFunctionMode):
    def __init__(self, device: XlaDevice) -> None:
        self.device = device

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if torch.compiler.is_compiling():
            return func(*args, **(kwargs or {}))
        return self.device.call(func, args, kwargs or {})
