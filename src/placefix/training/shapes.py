"""Inputs of a model whose shape changes from step to step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.flow import reaching
from placefix.semantic.nodes import argument, constant, keyword
from placefix.semantic.search import reachable
from placefix.torchapi.creation import SIZED_FACTORIES
from placefix.training.items import clause_of
from placefix.training.loops import iteration, own_nodes, step_loops
from placefix.training.program import Program
from placefix.training.tensors import is_forward, operation
from placefix.training.variables import definitions

_KEEP_THE_LENGTH = ("to", "long", "float", "unsqueeze", "view", "stack", "clone", "contiguous")
_FROM_LISTS = ("torch.tensor", "torch.as_tensor", "torch.LongTensor")


def changing_inputs(program: Program) -> Iterator[ast.Call]:
    """Where such an input is made."""
    given: list[ast.expr] = []
    for loop in step_loops(program):
        for call in own_nodes(program, iteration(loop.node)):
            if isinstance(call, ast.Call) and is_forward(program, call):
                given += (*call.args, *(option.value for option in call.keywords))
    for node in reachable(given, lambda node: _sources(program, node)):
        if isinstance(node, ast.Call) and _has_changing_length(program, node):
            yield node


def _sources(program: Program, node: ast.expr) -> list[ast.expr]:
    """The expressions that a tensor takes its length from."""
    match node:
        case ast.Name():
            yielded = (v for store in reaching(program, node) for v in _yielded(program, store))
            return [*(definitions(program, node) or ()), *yielded]
        case ast.BinOp(left, _, right):
            return [left, right]
        case ast.Attribute(whole) | ast.Subscript(whole, ast.Constant(str() | None)):
            return [whole]
    name, operands = operation(program, node)
    if name in _KEEP_THE_LENGTH:
        return operands[:1]
    return [] if is_forward(program, node) else definitions(program, node) or []


def _yielded(program: Program, target: ast.Name) -> Iterator[ast.expr]:
    """What one of the project's generators gives a variable of a `for`."""
    clause = clause_of(program, target)
    for generator in program.callees(clause.iter) if clause else ():
        for node in program.own(generator, ast.Yield):
            match program.parent[target], node.value:
                case ast.Tuple(names), ast.Tuple(parts) if len(names) == len(parts):
                    yield parts[names.index(target)]
                case _, ast.expr() as value:
                    yield value


def _has_changing_length(program: Program, call: ast.Call) -> bool:
    name = program.called(call)
    if keyword(call, "return_tensors"):  # a tokenizer's
        is_padded = constant(argument(call, None, "padding")) == "max_length"
        return not is_padded and any(_varies(program, text) for text in call.args)
    if name in _FROM_LISTS and call.args:
        lists = reachable(call.args[:1], lambda node: definitions(program, node) or ())
        made = (node for node in lists if isinstance(node, ast.ListComp))
        return any(_varies(program, node.generators[0].iter) for node in made)
    is_sized = name in SIZED_FACTORIES or (name == "torch.arange" and len(call.args) == 1)
    sizes = (size for size in call.args if isinstance(size, ast.Name | ast.BinOp))
    return is_sized and any(_is_counter(program, size) for size in sizes)


def _varies(program: Program, node: ast.expr) -> bool:
    """Whether it is computed from the variable of a loop, and not cut to a length."""
    if any(program.within(node, ast.Slice)) or program.called(node) == "builtins.range":
        return False
    names = (
        name
        for source in reachable([node], lambda n: definitions(program, n) or ())
        for name in program.within(source, ast.Name)
    )
    return any(_loops_binding(program, name) for name in names)


def _is_counter(program: Program, size: ast.expr) -> bool:
    loops = (loop for n in program.within(size, ast.Name) for loop in _loops_binding(program, n))
    return any(program.called(loop.iter) == "builtins.range" for loop in loops)


def _loops_binding(program: Program, name: ast.Name) -> list[ast.For]:
    clauses = (clause_of(program, store) for store in reaching(program, name))
    return [clause for clause in clauses if isinstance(clause, ast.For)]
