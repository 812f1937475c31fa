"""Indexing a device tensor with a Python number that changes from step to step."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.values import NUMBER, Constant, Tensor
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import same_code
from placefix.semantic.scopes import mentions
from placefix.semantic.search import reachable
from placefix.training.loops import layers, loops_running, step_loop
from placefix.training.program import Program
from placefix.training.sums import addition
from placefix.training.tensors import is_on_device
from placefix.training.variables import definitions

_RANDOM = ("random.rand", "numpy.random.randint", "numpy.random.choice", "torch.randint")


@dataclass(frozen=True)
class MovingIndex:
    node: ast.Subscript
    index: ast.expr
    dim: int | None  # None if other dimensions are indexed as well


def moving_indices(program: Program) -> Iterator[MovingIndex]:
    for node in program.every(ast.Subscript):
        if not _is_stepped_through(program, node, node.value):
            continue
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        used = [part for part in parts if not same_code(part, ast.Slice())]
        for part in used:
            first = part.lower if isinstance(part, ast.Slice) else part
            is_gather = first is part and not _is_number(program, part)
            if first and not is_gather and _moves(program, first):
                yield MovingIndex(node, part, parts.index(part) if len(used) == 1 else None)
                break


def moving_windows(program: Program) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each `x.narrow(dim, start, length)` with a moving start, and its `x`."""
    for call, tensor in program.method_calls("narrow"):
        is_plain = len(call.args) == 3 and _is_stepped_through(program, call, tensor)
        if is_plain and _moves(program, call.args[1]):
            yield call, tensor


def is_only_read(program: Program, view: ast.expr) -> bool:
    """Whether nothing is written through a slice, so that a copy will do in its place."""
    target = assigned_to(program, view)
    for use in (view, *(mentions(program, target) if isinstance(target, ast.Name) else ())):
        match program.parent[use]:
            case ast.Attribute(_, method) if method.endswith("_"):
                return False
            case ast.Subscript(written, _, ast.Store()) | ast.AugAssign(written) if written is use:
                return False
    return not isinstance(view, ast.Subscript) or isinstance(view.ctx, ast.Load)


def _is_stepped_through(program: Program, node: ast.expr, tensor: ast.expr) -> bool:
    is_tensor = _is_repeated(program, node) and set(map(type, program.values(tensor))) == {Tensor}
    return is_tensor and is_on_device(program, tensor)


def _is_repeated(program: Program, node: ast.expr) -> bool:
    """Whether steps run it, or a generator that may make their batches."""
    scope = program.scope_of(node)
    return bool(loops_running(program, node)) or any(program.own(scope, ast.Yield))


def _is_number(program: Program, index: ast.expr) -> bool:
    is_known = all(v is NUMBER or type(v) is Constant for v in program.values(index))
    return is_known or _counts(program, index)


def _counts(program: Program, node: ast.expr) -> bool:
    """Whether it is the counter of a loop that makes steps, or yields their batches."""
    for store in reaching(program, node) if isinstance(node, ast.Name) else ():
        loop = program.statement_of(store)
        if isinstance(loop, ast.For) and (
            step_loop(program, loop) or any(program.within(loop, ast.Yield))
        ):
            counters = ("builtins.range", "builtins.enumerate", "tqdm.trange")
            is_counted = any(program.called(p) in counters for p in layers(program, loop.iter))
            is_first = next(program.within(loop.target, ast.Name)) is store
            return (is_counted and is_first) or NUMBER in program.values(node)
    return False


def _moves(program: Program, index: ast.expr) -> bool:
    """Whether it is a number on the host that differs from step to step."""
    return any(
        _counts(program, node)
        or program.called(node).startswith(_RANDOM)
        or _is_advanced(program, node)
        for node in reachable([index], lambda node: _sources(program, node))
        if not is_on_device(program, node)
    )


def _sources(program: Program, node: ast.expr) -> list[ast.expr]:
    """What a number on the host is computed from."""
    match node:
        case _ if is_on_device(program, node):
            return []
        case ast.BinOp(left, _, right):
            return [left, right]
        case ast.Call(ast.Attribute(inner, "item" | "tolist")):
            return [inner]
        case ast.Call(_, [inner]) if program.called(node) == "builtins.int":
            return [inner]
        case ast.Name():
            loops = (program.parent[store] for store in reaching(program, node))
            iterables = (n.iter for n in loops if isinstance(n, ast.For | ast.comprehension))
            return [*(definitions(program, node) or ()), *iterables]
    return definitions(program, node) or []


def _is_advanced(program: Program, node: ast.expr) -> bool:
    """Whether it is a variable or an attribute that steps add to."""
    targets: list[ast.expr] = [*reaching(program, node)] if isinstance(node, ast.Name) else []
    targets += program.attributes(node.attr) if isinstance(node, ast.Attribute) else ()
    return any(
        (added := addition(program.statement_of(target)))
        and added.total is target
        and _is_repeated(program, target)
        for target in targets
    )
