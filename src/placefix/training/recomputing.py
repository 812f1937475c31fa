"""Activation checkpointing, of which torch_xla has only the reentrant kind."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from placefix.model.changes import FunctionNode
from placefix.semantic.nodes import argument, constant, keyword
from placefix.semantic.scopes import variable_of
from placefix.training.program import Program
from placefix.training.seeding import function_of
from placefix.training.sources import alternatives
from placefix.training.tensors import is_module, is_on_device, may_have_graph
from placefix.training.whereabouts import is_tensor, is_unknown

CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "determinism_check", "debug")


def is_reentrant(call: ast.Call) -> bool:
    kind = argument(call, None, "use_reentrant")
    is_plain = all(option.arg in CHECKPOINT_OPTIONS for option in call.keywords)
    return is_plain and (kind is None or constant(kind) is True)


def can_be_reentrant(program: Program, call: ast.Call) -> bool:
    """Whether all gradients flow through the arguments, the results and `backward()`."""
    if not call.args or keyword(call, "context_fn") or program.calls("torch.autograd.grad"):
        return False
    for function in alternatives(program, call.args[0]):
        is_partial = program.called(function) == "functools.partial"
        closures = filter(None, map(function_of, program.values(function)))
        for closure in [function] if is_partial else closures:
            if any(_carries_gradients(program, name) for name in _captured(program, closure)):
                return False
    return True


def _captured(program: Program, closure: ast.AST) -> Iterator[ast.Name]:
    """The variables of enclosing functions that it uses."""
    for name in program.within(closure, ast.Name):
        scope = variable_of(program, name).scope
        if isinstance(scope, FunctionNode) and not program.is_within(scope, closure):
            yield name


def _carries_gradients(program: Program, name: ast.Name) -> bool:
    is_called = program.call_of(name) or program.call_of(program.parent[name])
    if is_module(program, name) or (is_called and not is_on_device(program, name)):
        return False
    return (is_tensor(program, name) or is_unknown(program, name)) and may_have_graph(program, name)
