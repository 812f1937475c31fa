"""Loops that look at a tensor item by item, or at a model parameter by parameter."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from placefix.interpreter.values import Tensor
from placefix.semantic.flow import reaching
from placefix.semantic.nodes import method_of, receiver_of, root_of
from placefix.semantic.scopes import loads, mentions
from placefix.training.copies import HostCopy
from placefix.training.devices import files_with_a_device
from placefix.training.items import Clause, iterated
from placefix.training.loops import step_loop
from placefix.training.program import Program
from placefix.training.tensors import is_on_device


class Inspection(NamedTuple):
    clause: Clause
    iterables: list[ast.expr]  # device tensors that it goes through
    copy: HostCopy  # of the variables that it indexes


def item_loops(program: Program) -> Iterator[Inspection]:
    """`for x in tensor` and `for i in ...: tensor[i]`, where every item ends on the host."""
    clauses: list[Clause] = [*program.every(ast.For), *program.every(ast.comprehension)]
    found: list[Inspection] = []
    for clause in clauses:
        loop = clause if isinstance(clause, ast.For) else program.parent[clause]
        if step_loop(program, loop):
            continue
        sources = [s for s in iterated(program, clause).values() if _is_device_tensor(program, s)]
        indexed = list(_indexed(program, clause, loop))
        if not (sources or indexed):
            continue
        copy = HostCopy(program, program.statement_of(loop))
        if copy.accepts_all(sources) and all(map(copy.copy, indexed)) and copy.reads:
            found.append(Inspection(clause, sources, copy))
    for one in found:
        others = (other.copy for other in found if other is not one)
        if not any(one.iterables and copy.followed.issuperset(one.iterables) for copy in others):
            yield one


def parameter_loops(program: Program) -> Iterator[tuple[ast.For, HostCopy]]:
    """`for weight in model.parameters()`, where all it does is to compute on each and read that."""
    for loop in program.every(ast.For):
        match method_of(loop.iter), loop.target:
            case ("parameters", ast.Name() as weight) | (
                "named_parameters",
                ast.Tuple([_, ast.Name() as weight]),
            ) if program.file_of(loop) in files_with_a_device(program):
                uses = [use for use in loads(program, weight) if weight in reaching(program, use)]
                copy = HostCopy(program, loop.body[0], gradients=[])
                is_fit = uses and copy.copy(uses[0]) and len(copy.variables) == 1
                if is_fit and copy.computed and copy.reads:
                    yield loop, copy


def reads_whole_tensors(copy: HostCopy) -> bool:
    """Whether the code transfers the copied tensors themselves, and not just figures of them."""
    for read in copy.reads:
        tensor = receiver_of(read, "cpu", "numpy", "tolist") or read
        while inner := receiver_of(tensor, "detach"):
            tensor = inner
        match root_of(tensor):
            case ast.Name(name) if name in copy.variables:
                return True
    return False


def _is_device_tensor(program: Program, node: ast.expr) -> bool:
    kinds = set(map(type, program.values(node)))
    return kinds == {Tensor} and is_on_device(program, node)


def _indexed(program: Program, clause: Clause, loop: ast.AST) -> Iterator[ast.Name]:
    """The device tensors that each round indexes with one of the loop's variables."""
    targets = program.within(clause.target, ast.Name)
    counters = {use for target in targets for use in mentions(program, target)}
    for node in program.within(loop, ast.Subscript):
        first = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) else node.slice
        is_item = first in counters and not program.is_conditional(node, loop)
        if is_item and isinstance(node.value, ast.Name) and is_on_device(program, node.value):
            yield node.value
