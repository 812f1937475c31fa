"""Ask a tensor for its device, where the code works that out from `is_cuda` or an index."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.semantic.conditions import user_of
from placefix.semantic.nodes import as_choice, constant, method_of
from placefix.training.backends import cuda_checks
from placefix.training.devices import is_device_argument
from placefix.training.program import Program

NAME = "tensor-devices"
CONSEQUENCE = Consequence.CRASH


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for node, tensor in _devices_of_tensors(program):
        draft = Draft(program, spelling, node)
        draft.keep(node, tensor, after=".device")
        yield draft.finding("this finds a tensor's device only on CUDA", "use its `.device`")


def _devices_of_tensors(program: Program) -> Iterator[tuple[ast.expr, ast.expr]]:
    for check in cuda_checks(program):
        choice = user_of(program, check.node)
        match as_choice(choice):
            case test, first, second if test is check.node and check.subject and not check.name:
                is_plain = (_type(program, first), _type(program, second)) == ("cuda", "cpu")
                if is_plain and isinstance(choice, ast.IfExp):
                    yield choice, check.subject
    for call, tensor in program.method_calls("get_device"):
        is_destination = (
            is_device_argument(program, call) or method_of(program.parent[call]) == "cuda"
        )
        if is_destination and not (call.args or program.callees(call)):
            yield call, tensor


def _type(program: Program, node: ast.expr) -> object:
    """`"cuda"`, for `torch.device("cuda")`."""
    match node:
        case ast.Call(_, [name]) if program.called(node) == "torch.device":
            return constant(name)
    return None
