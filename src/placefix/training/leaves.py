"""The tensors that a script trains outside of any module, and where each is made."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, assigned_value
from placefix.semantic.nodes import (
    argument,
    constant,
    is_store,
    method_of,
)
from placefix.training.host_only import is_in_dataset
from placefix.training.learners import TAKE_PARAMETERS, files_with_gradients, is_in_model
from placefix.training.program import Program
from placefix.training.provenance import beginnings, provenance
from placefix.training.tensors import is_module, is_on_device
from placefix.training.whereabouts import is_on_host

_PARAMETERS = ("torch.nn.Parameter", "torch.nn.parameter.Parameter")
_WRAPPERS = ("torch.autograd.Variable", *_PARAMETERS)


@remembered
def host_leaves(program: Program) -> list[ast.expr]:
    """The host tensors that get gradients outside of any module, or replace a moved weight."""
    training = files_with_gradients(program)
    return [
        node
        for node in dict.fromkeys(_leaves(program))
        if program.file_of(node) in training and is_on_host(program, node)
        if not is_in_dataset(program, node)
    ]


def _leaves(program: Program) -> Iterator[ast.expr]:
    for call in program.every(ast.Call):
        name, wish = program.called(call), argument(call, None, "requires_grad")
        is_parameter = name in _PARAMETERS
        if is_parameter and _belongs_to_a_model(program, call):
            continue
        if name in _WRAPPERS and call.args and (is_parameter or constant(wish)):
            yield call.args[0]
        elif name.startswith("torch.") and constant(wish):
            yield from () if program.called(program.parent[call]) in _PARAMETERS else [call]
    for data in filter(is_store, program.attributes("data", "grad")):
        value = assigned_value(program, data)
        yield from [value] if value and is_on_device(program, data.value) else ()
    marked = [
        receiver
        for call, receiver in program.method_calls("requires_grad_")
        if constant(argument(call, 0, "requires_grad")) is not False
    ]
    for flag in filter(is_store, program.attributes("requires_grad")):
        marked += [flag.value] if constant(assigned_value(program, flag)) else []
    for tensor in marked:
        is_weight = any(
            method_of(s) in TAKE_PARAMETERS and not program.callees(s)
            for s in provenance(program, tensor)
        )
        for source in () if is_weight else beginnings(program, tensor):
            # `x.to(device).requires_grad = True` would mark a copy.
            if source is not tensor or isinstance(tensor, ast.Call | ast.BinOp):
                yield source


def _belongs_to_a_model(program: Program, parameter: ast.Call) -> bool:
    holder = assigned_to(program, parameter)
    is_stored = isinstance(holder, ast.Attribute) and is_module(program, holder.value)
    return is_stored or is_in_model(program, parameter)
