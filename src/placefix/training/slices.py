"""Indexing a device tensor with a Python number that changes from step to step."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.values import NUMBER, Constant, Tensor
from placefix.semantic.flow import reaching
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
        used = [part for part in parts if ast.unparse(part) != ":"]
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


def _is_stepped_through(program: Program, node: ast.expr, tensor: ast.expr) -> bool:
    is_repeated = loops_running(program, node) or _yields(program.scope_of(node))
    is_tensor = bool(is_repeated) and set(map(type, program.values(tensor))) == {Tensor}
    return is_tensor and is_on_device(program, tensor)


def _yields(node: ast.AST) -> bool:
    is_function = not isinstance(node, ast.Module | ast.ClassDef)
    return is_function and any(isinstance(inner, ast.Yield) for inner in ast.walk(node))


def _is_number(program: Program, index: ast.expr) -> bool:
    return all(v is NUMBER or type(v) is Constant for v in program.values(index)) or _counts(
        program, index
    )


def _counts(program: Program, node: ast.expr) -> bool:
    """Whether it is the counter of a loop that makes steps, or yields their batches."""
    for store in reaching(program, node) if isinstance(node, ast.Name) else ():
        loop = program.statement_of(store)
        if isinstance(loop, ast.For) and (step_loop(program, loop) or _yields(loop)):
            counters = ("builtins.range", "builtins.enumerate", "tqdm.trange")
            is_counted = any(program.called(p) in counters for p in layers(program, loop.iter))
            is_first = getattr(loop.target, "elts", [store])[0] is store
            return (is_counted and is_first) or NUMBER in program.values(node)
    return False


def _moves(program: Program, node: ast.expr, depth: int = 0) -> bool:
    """Whether it is a number on the host that differs from step to step."""
    if depth > 6 or is_on_device(program, node):
        return False
    if _counts(program, node) or program.called(node).startswith(_RANDOM):
        return True
    sources: list[ast.expr | None] = [*(definitions(program, node) or ())]
    match node:
        case ast.BinOp(left, _, right):
            sources = [left, right]
        case ast.Call(ast.Attribute(inner, "item" | "tolist")) | ast.Call(ast.Name("int"), [inner]):
            sources = [inner]
        case ast.Attribute(_, name):
            return any(_is_advanced(program, other) for other in program.attributes(name))
        case ast.Name():
            bindings = reaching(program, node)
            if any(_is_advanced(program, store) for store in bindings):
                return True
            loops = (program.parent[store] for store in bindings)
            sources += (n.iter for n in loops if isinstance(n, ast.For | ast.comprehension))
    return any(_moves(program, source, depth + 1) for source in sources if source)


def _is_advanced(program: Program, target: ast.expr) -> bool:
    statement = program.statement_of(target)
    is_update = (added := addition(statement)) is not None and added.total is target
    return is_update and bool(loops_running(program, target) or _yields(program.scope_of(target)))
