"""The models that a script trains or restores, and where each is built."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from placefix.model.changes import FunctionNode
from placefix.placement.causes import Cause
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, assigned_value
from placefix.semantic.nodes import (
    is_store,
    method_of,
    receiver_of,
    root_of,
    same_code,
)
from placefix.semantic.scopes import loads, path_of
from placefix.source.file import SourceFile
from placefix.torchapi.layers import CHAINING_METHODS
from placefix.training.cpu_scripts import backward_calls
from placefix.training.host_only import bodies_named_in, is_in_dataset
from placefix.training.parameters import constructions, hidden_layers, module_moves
from placefix.training.program import Program
from placefix.training.provenance import beginnings, provenance
from placefix.training.scripts import scripts_with
from placefix.training.tensors import is_forward, is_module
from placefix.training.whereabouts import is_unknown
from placefix.training.work import reach

TAKE_PARAMETERS = ("parameters", "named_parameters")
_ADD_WEIGHTS = ("add_module", "append", "extend", "insert", "register_buffer", "register_parameter")
_MOVES = ("to", "cpu")
_LOADS = ("torch.load", "torch.jit.load", "torch.hub.load")


@remembered
def unmoved_models(program: Program) -> list[ast.Call]:
    """The calls that build a model which is trained or given trained weights, and never moved."""
    moved = [
        *module_moves(program).values(),
        *(receiver for _, receiver in program.method_calls("to") if is_unknown(program, receiver)),
    ]
    taken = {call for model in moved for call in _built_by(program, model)}
    calls = (call for model in models_in_use(program) for call in _built_by(program, model))
    return [
        call
        for call in dict.fromkeys((*calls, *hidden_layers(program), *_weighted_losses(program)))
        if call not in taken and not is_in_dataset(program, call)
        if not any(
            method_of(_user(program, use)) in _MOVES
            for use in (end_of_chain(program, call), *_uses_before_work(program, call))
        )
    ]


def _weighted_losses(program: Program) -> Iterator[ast.Call]:
    """The losses that hold class weights on the host, and are given device tensors."""
    for mismatch in program.placement.caused_by(Cause.MODEL):
        call = mismatch.culprit.node
        if isinstance(call, ast.Call) and call in program and program.called(call).endswith("Loss"):
            yield call


def models_in_use(program: Program) -> Iterator[ast.expr]:
    training = files_with_gradients(program)
    for call, model in program.method_calls(*TAKE_PARAMETERS, "zero_grad", "load_state_dict"):
        if method_of(call) == "load_state_dict":
            yield from () if is_unknown(program, model) and not _is_run(program, model) else [model]
        elif method_of(call) == "zero_grad":
            yield from [model] if is_module(program, model) else ()
        elif program.file_of(call) in training and not _is_only_inspected(program, call):
            yield model
        elif isinstance(loop := program.parent[call], ast.For):  # a search without gradients
            yield from [model] if _updates_its_items(loop) else ()
    for call in program.every(ast.Call):
        name = program.called(call)
        is_from_a_zoo = name.partition(".")[0] not in ("", "torch", "copy", "builtins")
        if (name in _LOADS or (is_from_a_zoo and is_module(program, call))) and _is_run(
            program, call
        ):
            yield call


def files_with_gradients(program: Program) -> set[SourceFile]:
    return scripts_with(program, (*backward_calls(program), *program.calls("torch.autograd.grad")))


def _updates_its_items(loop: ast.For) -> bool:
    """As in `for p in model.parameters(): p.data += step`."""
    targets = (root_of(line.target) for line in loop.body if isinstance(line, ast.AugAssign))
    return any(same_code(target, loop.target) for target in targets)


def _is_run(program: Program, model: ast.expr) -> bool:
    """Whether something that comes from the same place is called or put into evaluation mode."""
    return not _run_values(program).isdisjoint(beginnings(program, model))


@remembered
def _run_values(program: Program) -> set[ast.expr]:
    used = [receiver for _, receiver in program.method_calls("eval", "forward", "generate")]
    calls = (call for call in program.every(ast.Call) if not program.called(call))
    used += (call.func for call in calls if not method_of(call) or is_forward(program, call))
    return {source for model in used for source in beginnings(program, model)}


def _is_only_inspected(program: Program, parameters: ast.Call) -> bool:
    """Whether a loop only freezes or initialises them, rather than collect or update them."""
    loop = program.parent[parameters]
    return isinstance(loop, ast.For) and not any(
        node.attr in ("grad", "append") for node in program.within(loop, ast.Attribute)
    )


def _built_by(program: Program, model: ast.expr) -> Iterator[ast.Call]:
    """Where a model, and each one that it is a part of, can be moved as a whole."""
    for chain, is_outermost in constructions(program, model):
        users = (c for c in chain if c in program and _does_work(program, program.scope_of(c)))
        call = next(users, chain[-1])
        is_named = isinstance(assigned_to(program, call), ast.Name)
        if call in program and (is_outermost or (is_named and not is_in_model(program, call))):
            yield call
    if is_unknown(program, model):
        while isinstance(model, ast.Attribute) and beginnings(program, model) == [model]:
            model = model.value
        calls = [
            call
            for call in provenance(program, model)
            if isinstance(call, ast.Call) and is_unknown(program, call)
            if not any(_does_work(program, function) for function in program.callees(call))
        ]
        inner = {source for call in calls for source in provenance(program, call)[1:]}
        for call in calls:
            if not (call in inner or method_of(call) in _MOVES or is_in_model(program, call)):
                yield call


@remembered
def _does_work(program: Program, scope: ast.AST) -> bool:
    """Whether a function that builds a model does more with it than prepare and return it."""
    return isinstance(scope, FunctionNode) and any(
        _starts_work(program, node) for node in reach(program, scope.body)
    )


def _starts_work(program: Program, node: ast.AST) -> bool:
    is_optimizer = program.called(node).startswith("torch.optim.")
    return is_optimizer or is_forward(program, node) or method_of(node) == "backward"


def is_in_model(program: Program, node: ast.AST) -> bool:
    """Whether it is in a method of a module, whose own `.to()` takes its parts along."""
    scope = program.scope_of(node)
    if not (isinstance(scope, FunctionNode) and program.class_of(scope) and scope.args.args):
        return False
    return any(is_module(program, use) for use in loads(program, scope.args.args[0]))


def _user(program: Program, value: ast.expr) -> ast.AST:
    """`x.f()`, given `x`."""
    return program.call_of(program.parent[value]) or program.parent[value]


def end_of_chain(program: Program, model: ast.Call) -> ast.Call:
    """`Net().double().eval()`, given `Net()`."""
    user = _user(program, model)
    is_chained = isinstance(user, ast.Call) and receiver_of(user, *CHAINING_METHODS) is model
    return end_of_chain(program, user) if isinstance(user, ast.Call) and is_chained else model


def last_alteration(program: Program, call: ast.Call) -> tuple[ast.expr, ast.stmt] | None:
    """The variable that holds a new model, and the last statement to add weights before its use."""
    uses = [use for use in _uses_before_work(program, call) if _alters(program, use)]
    rest = program.rest_of(program.scope_of(call), call)
    last = next((line for line in rest if uses and program.is_within(uses[-1], line)), None)
    return None if last is None else (uses[-1], last)


def _uses_before_work(program: Program, call: ast.Call) -> Iterator[ast.expr]:
    """The mentions of a new model that come before any optimizer or forward pass."""
    holder = assigned_to(program, end_of_chain(program, call))
    path = holder and path_of(program, holder)
    for statement in program.rest_of(program.scope_of(call), call) if path else ():
        nodes = reach(program, [statement])
        if isinstance(statement, ast.Return) or any(_starts_work(program, n) for n in nodes):
            return
        yield from (n for n in program.within(statement, ast.expr) if path_of(program, n) == path)


def _alters(program: Program, model: ast.AST) -> bool:
    """Whether this use of a model, or of a part of it, may give it a new layer or weight."""
    user = program.parent[model]
    if isinstance(user, ast.Attribute | ast.Subscript) and user.value is model:
        if is_store(user):
            return _may_store_weights(program, user)
        return _alters(program, user)
    if isinstance(model, ast.Attribute) and model.attr in _ADD_WEIGHTS:
        return True
    if isinstance(user, ast.For):  # over its layers
        return _stores_a_field(program, user.body)
    if not isinstance(user, ast.Call):
        return False
    if method_of(user) == "apply":
        return _stores_a_field(program, bodies_named_in(program, user))
    is_wrapped = is_module(program, user) and user.func is not model
    return (not is_wrapped and _stores_a_field(program, [user])) or _alters(program, user)


def _may_store_weights(program: Program, target: ast.expr) -> bool:
    is_update = isinstance(program.parent[target], ast.AugAssign)
    return not is_update and not isinstance(assigned_value(program, target), ast.Constant)


def _stores_a_field(program: Program, code: Iterable[ast.AST]) -> bool:
    return any(
        _may_store_weights(program, node)
        for node in reach(program, code)
        if isinstance(node, ast.Attribute) and is_store(node)
        if node.attr == "data" or is_module(program, node.value) or is_unknown(program, node.value)
    )
